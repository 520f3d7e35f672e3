/** The shape of every connection: frames in, frames out, backpressure, and a reason for closing. */
import { ErrorCode, errorFor, requestsOf } from "./frame.ts";
import type { Frame, Id, RequestFrame, ResponseFrame } from "./frame.ts";

/** `undefined` while there is room, so the common case costs no promise. Never rejects. */
export type Pressure = Promise<void> | undefined;

/** Takes frames. `send` neither throws nor calls back; producers await `ready` between reads. */
export interface Sink {
  send(frame: Frame): void;
  ready(): Pressure;
}

/** The near end of a channel. */
export interface Receiver extends Sink {
  /** One request will get no response. If it did not run it is sent again, so `retire` first. */
  lost(request: RequestFrame, loss: Loss): void;
  /**
   * The channel takes no new requests, and hands back those that `loss` names as unsent. The others
   * go on, with their cancellations and answers, and the receiver closes the channel after them.
   */
  retire(loss: Loss): void;
  /** The last event. `loss` applies to every request still open. */
  closed(loss: Loss): void;
}

export interface Channel extends Sink {
  /** True if the peer still holds the previous channel's session, so no handshake is due. */
  readonly resumed?: boolean;
  /** Starts delivery. Called once, before the first `send`. */
  listen(receiver: Receiver): void;
  /** Releases everything the channel holds. Idempotent; never rejects; ends all events. */
  close(): Promise<void>;
}

/** Opens a channel or throws, preferably a {@link Loss}. `signal` covers only the opening. */
export type Connector = (signal: AbortSignal) => Promise<Channel>;

export interface LossOptions extends ErrorOptions {
  /** The frames that provably did not run, and so may be sent again; true for all affected. */
  unsent?: boolean | readonly Frame[];
  /**
   * What to do next, if not the default of reconnecting with backoff.
   * - `replace`: nothing failed; reconnect at once.
   * - `swap`: as `replace`, and the client has missed nothing.
   * - `rest`: reconnect when the client next needs it.
   * - `refuse`: another attempt would end the same way; fail the requests that wait.
   */
  next?: "replace" | "swap" | "rest" | "refuse";
  /** The peer asked for this much quiet before the next attempt. */
  retryAfterMs?: number;
}

/** Why a channel, a request or an attempt to connect ended. The message is shown to the client. */
export class Loss extends Error {
  override readonly name = "Loss";
  readonly next: LossOptions["next"];
  readonly retryAfterMs: number;
  readonly #unsent: true | ReadonlySet<Id>;

  constructor(message: string, options: LossOptions = {}) {
    super(message, options);
    const { unsent } = options;
    this.#unsent = unsent === true ||
      new Set((unsent || []).flatMap(requestsOf).map(({ id }) => id));
    this.next = options.next;
    this.retryAfterMs = options.retryAfterMs ?? 0;
  }

  didNotRun(request: Id): boolean {
    return this.#unsent === true || this.#unsent.has(request);
  }

  static from(error: unknown): Loss {
    return error instanceof Loss ? error : new Loss(messageOf(error), { cause: error });
  }
}

/** The answer to a request that its channel will not answer. */
export function failureOf(request: RequestFrame, loss: Loss): ResponseFrame {
  if (loss.didNotRun(request.id)) return errorFor(request, ErrorCode.UNAVAILABLE, loss.message);
  const problem = `The outcome is unknown: "${request.method}" may have run, ` +
    `so it was not sent again. ${loss.message}`;
  return errorFor(request, ErrorCode.OUTCOME_UNKNOWN, problem);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Postpones each event, in order, so that an in-memory channel may answer from within `send`. */
export function deferred(receiver: Receiver): Receiver {
  return {
    ready: () => receiver.ready(),
    send: (frame) => queueMicrotask(() => receiver.send(frame)),
    lost: (request, loss) => queueMicrotask(() => receiver.lost(request, loss)),
    retire: (loss) => queueMicrotask(() => receiver.retire(loss)),
    closed: (loss) => queueMicrotask(() => receiver.closed(loss)),
  };
}
