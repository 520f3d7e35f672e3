/** The shim's channel to an app's own server: Streamable HTTP, for as long as its lease lasts. */
import { type Http, Unsent } from "../mcp/client/http.ts";
import { streamableHttp } from "../mcp/client/streamable_http.ts";
import type { Channel, Loss } from "../mcp/wire/channel.ts";
import { LOOPBACK } from "./link/handshake.ts";
import type { DaemonRecord } from "./link/record.ts";
import { directHttp } from "./remote/direct_http.ts";

const CONNECT_MS = 60_000;

export async function appChannel(
  lease: Channel,
  { port, token }: DaemonRecord,
  signal: AbortSignal,
): Promise<Channel> {
  const direct = directHttp({ connectMs: CONNECT_MS });
  let ended: Loss | undefined;
  const authorized: Http = (url, request) => {
    // Once the lease has ended, anyone may have the port.
    if (ended) return Promise.reject(new Unsent(ended.message, { next: ended.next }));
    return direct(url, {
      ...request,
      headers: { ...request.headers, authorization: `Bearer ${token}` },
    });
  };
  const url = new URL(`http://${LOOPBACK}:${port}/mcp`);
  const http = await streamableHttp({ url, http: authorized })(signal);
  return {
    send: (frame) => http.send(frame),
    ready: () => http.ready(),
    listen(receiver) {
      http.listen(receiver);
      // Each request in flight learns its fate from its own connection.
      lease.listen({ ...receiver, closed: (loss) => receiver.retire(ended = loss) });
    },
    async close() {
      await http.close();
      await lease.close();
    },
  };
}
