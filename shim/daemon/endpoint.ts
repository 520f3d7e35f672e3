/** The daemon's Streamable HTTP endpoint: on a free port of its own, and on any that shims pin. */
import { messageOf } from "../../mcp/wire/channel.ts";
import { guard } from "../../mcp/wire/guard.ts";
import { settlesWithin } from "../../mcp/wire/wait.ts";
import { Refusal } from "../link/calls.ts";
import { LOOPBACK } from "../link/handshake.ts";

const FAREWELL_MS = 1000;

export class Endpoint {
  /** Shims use this one, so that their calls can finish here after a successor has the pinned ones. */
  readonly port: number;
  readonly #handle: Deno.ServeHandler;
  readonly #own: Deno.HttpServer<Deno.NetAddr>;
  readonly #pinned = new Map<number, Deno.HttpServer>();

  constructor(token: string, serve: (request: Request) => Response | Promise<Response>) {
    this.#handle = (request) =>
      guard(request, { token }) ??
        (new URL(request.url).pathname === "/mcp"
          ? serve(request)
          : new Response(null, { status: 404 }));
    this.#own = this.#listen(0);
    this.port = this.#own.addr.port;
  }

  get pinned(): number[] {
    return [...this.#pinned.keys()];
  }

  pin(port: number): void {
    if (port === this.port || this.#pinned.has(port)) return;
    try {
      this.#pinned.set(port, this.#listen(port));
    } catch (error) {
      const cause = error instanceof Deno.errors.AddrInUse
        ? "the port is in use"
        : messageOf(error);
      throw new Refusal(`The daemon cannot listen on ${LOOPBACK}:${port}: ${cause}`);
    }
  }

  /** Frees the pinned ports and returns them. Requests in flight on them go on. */
  unpin(): number[] {
    const ports = this.pinned;
    for (const server of this.#pinned.values()) server.shutdown().catch(() => {});
    this.#pinned.clear();
    return ports;
  }

  /** Gives the last responses a moment to leave. Streams must have been ended. */
  async close(): Promise<void> {
    await settlesWithin(FAREWELL_MS, this.#own.shutdown());
  }

  #listen(port: number): Deno.HttpServer<Deno.NetAddr> {
    return Deno.serve({ hostname: LOOPBACK, port, onListen() {} }, this.#handle);
  }
}
