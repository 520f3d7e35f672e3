import type { Channel, Connector, Receiver } from "./channel.ts";

/** What an interceptor does in place of a channel and its receiver. All else passes through. */
export interface Interception {
  readonly receiver?: Partial<Receiver>;
  readonly send?: Channel["send"];
  readonly onClose?: () => void;
}

/** Puts an interceptor between each channel of `connector` and its receiver. */
export function intercept(
  connector: Connector,
  interceptor: (receiver: Receiver, channel: Channel) => Interception,
): Connector {
  return async (signal) => {
    const channel = await connector(signal);
    let own: Interception = {};
    return {
      resumed: channel.resumed,
      ready: () => channel.ready(),
      send: (frame) => own.send ? own.send(frame) : channel.send(frame),
      listen(receiver) {
        own = interceptor(receiver, channel);
        channel.listen({ ...receiver, ...own.receiver });
      },
      close() {
        own.onClose?.();
        return channel.close();
      },
    };
  };
}
