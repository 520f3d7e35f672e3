/** The streams under comparison. Run by itself, it prints what one of them buffers, in MiB. */
import { createWebSocketStream as official } from "@agentclientprotocol/sdk/experimental/ws-client";
import { delay } from "@std/async/delay";
import ws from "ws";
import { createResilientStream, createWebSocketStream, type Stream } from "../../acp/mod.ts";
import type { WebSocketConstructor, WebSocketStreamOptions } from "../../acp/mod.ts";
import { MIB } from "./measure.ts";

type Open = (url: string, options: WebSocketStreamOptions) => Stream;

export const STREAMS: Record<string, Open> = {
  official,
  plain: createWebSocketStream,
  resilient: createResilientStream,
};
export const SOCKETS: Record<string, WebSocketConstructor | undefined> = {
  "built-in": undefined,
  ws,
};

const WATCH_MS = 600;

export class StreamClient {
  ended = false;
  readonly #reader: ReadableStreamDefaultReader;
  readonly #writer: WritableStreamDefaultWriter;
  #lastId = 0;

  constructor({ readable, writable }: Stream) {
    this.#reader = readable.getReader();
    this.#writer = writable.getWriter();
    this.#writer.closed.catch(() => {}).then(() => (this.ended = true));
  }

  static async open(stream: string, socket: string, url: string): Promise<StreamClient> {
    const client = new StreamClient(STREAMS[stream](url, { WebSocket: SOCKETS[socket] }));
    await client.request({}, "initialize");
    return client;
  }

  notify(text: string): Promise<void> {
    return this.#writer.write({ jsonrpc: "2.0", method: "_note", params: { text } });
  }

  ask(params: object, method = "_run"): Promise<void> {
    return this.#writer.write({ jsonrpc: "2.0", id: ++this.#lastId, method, params });
  }

  /** Resolves to the number of messages that came before the response. */
  async request(params: object, method?: string): Promise<number> {
    await this.ask(params, method);
    let count = 0;
    while ((await this.#reader.read()).value.id !== this.#lastId) count++;
    return count;
  }

  close(): Promise<void> {
    return this.#writer.close();
  }
}

if (import.meta.main) {
  const [direction, stream, socket, url] = Deno.args;
  const client = await StreamClient.open(stream, socket, url);
  const [count, size] = [1600, MIB / 16];
  if (direction === "write") {
    await client.request({ stallMs: WATCH_MS + 100 }).then(() => delay(20));
  }
  const before = Deno.memoryUsage().rss;
  const load = async (): Promise<void> => {
    if (direction === "read") return client.ask({ count, size });
    for (let sent = 0; sent < count; sent++) await client.notify("x".repeat(size));
  };
  load();
  await delay(WATCH_MS);
  const held = Math.max(0, Math.round((Deno.memoryUsage().rss - before) / MIB));
  console.log(client.ended ? `${held}, then fails` : `${held}`);
  Deno.exit();
}
