/** The shim's channel to an app's own server: Streamable HTTP, for as long as its lease lasts. */
import { type Fetch, Unsent } from "../mcp/client/http.ts";
import { streamableHttp } from "../mcp/client/streamable_http.ts";
import type { Channel, Loss } from "../mcp/wire/channel.ts";
import { LOOPBACK } from "./link/handshake.ts";
import type { DaemonRecord } from "./link/record.ts";

export async function appChannel(
  lease: Channel,
  { port, token }: DaemonRecord,
  signal: AbortSignal,
): Promise<Channel> {
  // Naming the daemon as its own proxy keeps the traffic away from HTTP_PROXY.
  const client = Deno.createHttpClient({ proxy: { transport: "tcp", hostname: LOOPBACK, port } });
  let ended: Loss | undefined;
  const authorized: Fetch = (url, request) => {
    // Once the lease has ended, anyone may have the port.
    if (ended) return Promise.reject(new Unsent(ended.message, { next: ended.next }));
    const headers = { ...request.headers, authorization: `Bearer ${token}` };
    return fetch(url, { ...request, headers, client, redirect: "manual" });
  };
  const http = await streamableHttp({
    url: new URL(`http://${LOOPBACK}:${port}/mcp`),
    fetch: authorized,
  })(signal);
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
      client.close();
      await lease.close();
    },
  };
}
