/** The benchmark's remote: Streamable HTTP at `/mcp`, HTTP+SSE at `/sse`, on the port given. */
import { respond } from "./echo.ts";

const SSE = { "content-type": "text/event-stream" };
const encoder = new TextEncoder();
const event = (message: unknown): string => `event: message\ndata: ${JSON.stringify(message)}\n\n`;
const streams: ReadableStreamDefaultController<Uint8Array>[] = [];

Deno.serve(
  { hostname: "127.0.0.1", port: Number(Deno.args[0]), onListen() {} },
  async (request) => {
    const { pathname, search } = new URL(request.url);
    if (pathname === "/sse" && request.method === "GET") {
      const start = (stream: typeof streams[0]): void =>
        stream.enqueue(
          encoder.encode(`event: endpoint\ndata: /messages?${streams.push(stream) - 1}\n\n`),
        );
      return new Response(new ReadableStream({ start }), { headers: SSE });
    }
    if (pathname !== "/mcp" && pathname !== "/messages") return new Response(null, { status: 404 });
    if (request.method !== "POST") return new Response(null, { status: 405 });
    let notices = "";
    const response = respond(await request.json(), (notice) => (notices += event(notice)));
    if (response && pathname === "/mcp") {
      return notices
        ? new Response(notices + event(response), { headers: SSE })
        : Response.json(response);
    }
    if (response) {
      streams[Number(search.slice(1))].enqueue(
        encoder.encode(notices + event(response)),
      );
    }
    return new Response(null, { status: 202 });
  },
);
