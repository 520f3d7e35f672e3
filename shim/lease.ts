/** The shim's channel to a server that its daemon hosts. */
import { type Channel, Loss } from "../mcp/wire/channel.ts";
import type { Frame } from "../mcp/wire/frame.ts";
import type { LeaseEvent } from "./link/calls.ts";
import type { Link } from "./link/link.ts";

/** Frames travel on the lease's own link, so they keep their order and end with it. */
export function leaseChannel(link: Link, onStderr: (text: string) => void): Channel {
  let open = true;
  return {
    send: (frame) => link.send(frame),
    ready: () => link.ready(),
    listen(receiver) {
      link.carry<LeaseEvent>(receiver, ({ stderr, retire, closed }) => {
        if (stderr) onStderr(stderr);
        if (retire) receiver.retire(new Loss(retire, { next: "replace" }));
        if (closed) receiver.closed(new Loss(closed.reason, closed));
      });
      link.ended.then((unsent: Frame[]) => {
        if (open) receiver.closed(new Loss("The daemon ended unexpectedly", { unsent }));
      });
    },
    close() {
      open = false;
      return link.close();
    },
  };
}
