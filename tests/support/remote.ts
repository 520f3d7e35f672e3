/** Remote MCP servers on loopback, with switches for the faults that real ones show. */
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { text } from "node:stream/consumers";
import { onLoopback } from "./loopback.ts";

export const JSON_TYPE = { "content-type": "application/json" };
export const SSE = { "content-type": "text/event-stream" };

export const event = (message, id) =>
  `${id ? `id: ${id}\n` : ""}data: ${JSON.stringify({ jsonrpc: "2.0", ...message })}\n\n`;

export const sendJson = (response, status, value) =>
  response.writeHead(status, JSON_TYPE).end(JSON.stringify(value));

export const sendError = (response, status, error, id = null) =>
  sendJson(response, status, { jsonrpc: "2.0", id, error });

/** What a tool of these servers returns, in the form that `Client.call` reads. */
export const toolResult = (value) => ({
  content: [{ type: "text", text: JSON.stringify(value ?? null) }],
});

/** Calls the tool that returns `value`. */
export const echo = (client, value = "hi") => client.call("echo", { value });

/**
 * Serves `handler({ method, path, query, headers, body, message }, response)` until the world ends.
 * `log` has every request, and `down` and `up` make an outage.
 */
export async function listen(world, handler, tls) {
  const log = [];
  async function serve(request, response) {
    const body = await text(request).catch(() => {});
    if (body === undefined) return;
    const { pathname: path, searchParams: query } = new URL(request.url, "http://host");
    const { method, headers, socket } = request;
    const message = headers["content-type"]?.includes("json") && body
      ? JSON.parse(body)
      : undefined;
    const entry = { method, path, query, headers, body, message, socket };
    log.push(entry);
    await handler(entry, response);
  }
  const server = tls ? createSecureServer(tls, serve) : createServer(serve);
  const { port, up, down } = await onLoopback(world, server);
  return {
    log,
    port,
    origin: `${tls ? "https" : "http"}://127.0.0.1:${port}`,
    down,
    up,
    /** The requests that carried this JSON-RPC method, or had this HTTP one. */
    seen: (name) =>
      log.filter(({ method, message }) => method === name || message?.method === name),
  };
}

function answerTo({ id, method, params }) {
  const results = {
    "initialize": () => ({
      protocolVersion: params.protocolVersion,
      capabilities: { tools: { listChanged: true }, resources: { subscribe: true } },
      serverInfo: { name: "remote", version: "1" },
    }),
    "tools/list": () => ({
      tools: ["echo", "delete_file", "Delete.all"].map((name) => ({
        name,
        inputSchema: { type: "object" },
      })),
    }),
    "tools/call": () => toolResult(params.arguments?.value),
  };
  return { jsonrpc: "2.0", id, result: results[method]?.() ?? {} };
}

/**
 * Legacy Streamable HTTP. `before` sees each request first, and returns something truthy if it has
 * dealt with it. `ran` has the messages that were accepted, and `streams` the open GETs.
 */
export async function streamableRemote(
  world,
  { before, lostStatus = 404, stream = false, tls } = {},
) {
  const [sessions, streams, ran] = [new Set(), new Set(), []];
  const server = await listen(world, async (request, response) => {
    if (await before?.(request, response)) return;
    const { method, path, headers, message } = request;
    if (path !== "/mcp") return response.writeHead(404).end();
    let session = headers["mcp-session-id"];
    if (message?.method === "initialize") sessions.add(session = crypto.randomUUID());
    if (!sessions.has(session)) {
      return sendError(response, lostStatus, { code: -32000, message: "No valid session" });
    }
    if (method === "DELETE") return sessions.delete(session), response.end();
    if (method === "GET") {
      if (!stream) return response.writeHead(405).end();
      streams.add(response.on("close", () => streams.delete(response)));
      return response.writeHead(200, SSE).write(": open\n\n");
    }
    ran.push(message);
    const answers = [message].flat().filter(({ id, method }) => method && id !== undefined).map(
      answerTo,
    );
    if (!answers.length) return response.writeHead(202).end();
    response.writeHead(200, { ...JSON_TYPE, "mcp-session-id": session })
      .end(JSON.stringify(Array.isArray(message) ? answers : answers[0]));
  }, tls);
  const runs = (method) => ran.filter((message) => message.method === method).length;
  return { ...server, url: `${server.origin}/mcp`, sessions, streams, ran, runs };
}

/** The 2024 HTTP+SSE transport. `greeting` is what a stream begins with, if not its endpoint. */
export async function sseRemote(world, { before, greeting, hangUp = false } = {}) {
  const streams = [];
  const server = await listen(world, async (request, response) => {
    if (await before?.(request, response)) return;
    const { method, path, query, message } = request;
    if (method === "GET" && path === "/sse") {
      const index = streams.push(response.writeHead(200, SSE)) - 1;
      response.write(greeting ?? `event: endpoint\ndata: /messages?stream=${index}\n\n`);
      return hangUp && response.end();
    }
    if (path !== "/messages") return response.writeHead(404).end();
    const answered = message.id !== undefined && message.params?.name !== "never";
    if (answered) streams[query.get("stream")].write(event(answerTo(message)));
    response.writeHead(202).end("Accepted");
  });
  return { ...server, url: `${server.origin}/sse`, streams };
}

/** A `before` that deals with calls of one tool. */
export const onTool = (name, act) => (request, response) =>
  request.message?.params?.name === name && (act(response, request.message, request), true);
