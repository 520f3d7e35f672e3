import { assert, assertEquals, assertFalse, assertStringIncludes } from "@std/assert";
import { mock } from "node:test";
import { McpHandler } from "../mcp/server/handler.ts";
import { Reply } from "../mcp/server/reply.ts";
import { Loss } from "../mcp/wire/channel.ts";
import { ErrorCode, MAX_FRAME_BYTES, notification, parseFrame } from "../mcp/wire/frame.ts";
import { request, resultFor } from "../mcp/wire/frame.ts";
import { Events, HttpClient, messagesOf, MODERN, statusOf } from "./support/http.ts";
import { Random } from "./support/random.ts";
import { until } from "./support/until.ts";

/** A channel whose server the test plays, apart from the handshake and `ping`. */
class Puppet {
  frames = [];
  closed = false;
  pressure;

  listen(client) {
    this.client = client;
  }

  send(frame) {
    this.frames.push(frame);
    const { protocolVersion } = frame.message.params ?? {};
    if (frame.method === "initialize") this.client.send(resultFor(frame, { protocolVersion }));
    if (frame.method === "ping" && frame.kind === "request") this.client.send(resultFor(frame, {}));
  }

  ready() {
    return this.pressure;
  }

  close() {
    this.closed = true;
    return Promise.resolve();
  }

  received(method) {
    return until(`${method} arrives`, () => this.frames.find((frame) => frame.method === method));
  }

  async answer(method) {
    this.client.send(resultFor(await this.received(method), { answers: method }));
  }
}

function handlerTest(name, options, body) {
  Deno.test(name, async () => {
    const servers = [];
    const handler = new McpHandler({
      session: () => Promise.resolve(servers[servers.push(new Puppet()) - 1]),
      ...options,
    });
    const stranger = () =>
      new HttpClient("http://localhost/mcp", { send: (request) => handler.fetch(request) });
    const connect = async (version) => [await stranger().start(version), servers.at(-1)];
    try {
      await body({ handler, stranger, connect });
    } finally {
      await handler.close();
    }
    assert(servers.every(({ closed }) => closed));
  });
}

const log = (data) => notification("notifications/message", { data });
const labels = (messages) => messages.map(({ method, result }) => method ?? result.answers);
const emptyResult = (_, frame) => new Response(resultFor(frame, {}).text);

handlerTest("a lone response is JSON, and text passes unchanged", {}, async ({ connect }) => {
  const [client, server] = await connect();
  const sent = '{ "id":12345678901234567890, "jsonrpc":"2.0", "method":"m","params":{"n":1.0} }';
  const response = client.post("\ufeff" + sent);
  assertEquals((await server.received("m")).text, sent);
  const answer = '{"result":{"n":1e400}, "jsonrpc":"2.0","id":12345678901234567890}';
  server.client.send(parseFrame(answer));
  assertEquals((await response).headers.get("content-type"), "application/json");
  assertEquals(await (await response).text(), answer);
});

handlerTest("line breaks between tokens break no framing", {}, async ({ connect }) => {
  const [client, server] = await connect();
  const response = client.post('{\r\n"jsonrpc":"2.0",\n"id":9,"method":"m"}\n');
  assertFalse((await server.received("m")).text.includes("\n"));
  server.client.send(parseFrame('{"jsonrpc":"2.0",\r"method":"n"}'));
  await server.answer("m");
  assertEquals(labels(await messagesOf(response)), ["n", "m"]);
});

handlerTest("progress follows its call, and the rest one stream", {}, async ({ connect }) => {
  const [client, server] = await connect();
  const events = await client.listen();
  const first = client.request("first");
  await server.received("first");
  const second = client.request("second", { _meta: { progressToken: "t" } });
  await server.received("second");
  server.client.send(notification("a"));
  server.client.send(notification("notifications/progress", { progressToken: "t" }));
  server.client.send(request(0, "b"));
  await server.answer("first");
  await server.answer("second");
  server.client.send(notification("c"));
  assertEquals(labels(await messagesOf(first)), ["a", "b", "first"]);
  assertEquals(labels(await messagesOf(second)), ["notifications/progress", "second"]);
  assertEquals(labels(await events.expect(1)), ["c"]);
});

handlerTest("an early question outlasts a flood until a stream opens", {}, async ({ connect }) => {
  const [client, server] = await connect();
  server.client.send(request(0, "roots/list"));
  for (let line = 0; line < 5000; line++) server.client.send(log(line));
  await Promise.resolve();
  const messages = await (await client.listen()).expect(1024);
  assertEquals([messages.length, messages[0].method], [1024, "roots/list"]);
  assertEquals(messages.at(-1).params.data, 4999);
  assertEquals(await statusOf(client.post({ id: 0, result: { roots: [] } })), 202);
  assertEquals(server.frames.at(-1).message.result, { roots: [] });
});

handlerTest("a question that finds no room is declined", {}, async ({ connect }) => {
  const [client, server] = await connect();
  for (let id = 0; id <= 1024; id++) server.client.send(request(id, "ask"));
  const declined = await until("a refusal", () => server.frames.find(({ id }) => id === 0));
  assertEquals(declined.message.error.code, ErrorCode.UNAVAILABLE);
  assertEquals((await messagesOf(client.request("ping"))).length, 1025);
});

handlerTest("a second GET stream replaces the first", {}, async ({ connect }) => {
  const [client, server] = await connect();
  const [first, second] = [await client.listen(), await client.listen()];
  server.client.send(notification("n"));
  assertEquals([await first.ended, labels(await second.expect(1))], [[], ["n"]]);
});

handlerTest("a disconnect cancels no legacy call", {}, async ({ connect, handler }) => {
  const [client, server] = await connect();
  const leaving = new AbortController();
  const response = client.request("slow", {}, { signal: leaving.signal });
  await server.received("slow");
  leaving.abort();
  await response;
  const events = await client.listen();
  server.client.send(notification("n"));
  assertEquals(labels(await events.expect(1)), ["n"]);
  assertEquals([handler.busy, server.frames.at(-1).method], [true, "slow"]);
  await server.answer("slow");
  assertFalse(handler.busy);
});

handlerTest("a cancellation ends its call's response", {}, async ({ connect, handler }) => {
  const [client, server] = await connect();
  const response = client.request("slow");
  const { id } = await server.received("slow");
  await client.post({ method: "notifications/cancelled", params: { requestId: id } });
  await server.received("notifications/cancelled");
  assertEquals([await messagesOf(response), handler.busy], [[], false]);
});

handlerTest("DELETE lets calls finish and declines their questions", {}, async ({ connect }) => {
  const [client, server] = await connect();
  const events = await client.listen();
  const response = client.request("slow");
  await server.received("slow");
  server.client.send(request("q", "ask"));
  await response;
  assertEquals(await statusOf(client.fetch("DELETE")), 200);
  assertEquals([server.frames.at(-1).id, server.closed, await events.ended], ["q", false, []]);
  assertEquals(await statusOf(client.request("ping")), 404);
  await server.answer("slow");
  assertEquals([labels(await messagesOf(response)), server.closed], [["ask", "slow"], true]);
});

handlerTest("a channel's end answers each call with its fate", {}, async ({ connect }) => {
  const [client, server] = await connect();
  const responses = [client.request("ran"), client.request("unsent")];
  await server.received("ran");
  server.client.closed(new Loss("Gone", { unsent: [await server.received("unsent")] }));
  const codes = (await Promise.all(responses.map(messagesOf))).map(([{ error }]) => error.code);
  assertEquals(codes, [ErrorCode.OUTCOME_UNKNOWN, ErrorCode.UNAVAILABLE]);
  assertEquals(await statusOf(client.request("ping")), 404);
});

handlerTest("a retired channel finishes its calls and takes no more", {}, async ({ connect }) => {
  const [client, server] = await connect();
  const response = client.request("slow");
  await server.received("slow");
  server.client.retire(new Loss("Replaced"));
  assertEquals(await statusOf(client.request("ping")), 503);
  await server.answer("slow");
  assertEquals([labels(await messagesOf(response)), server.closed], [["slow"], true]);
});

handlerTest("a connector's failure answers initialize", {
  session: () => Promise.reject(new Error("No such server")),
}, async ({ stranger }) => {
  const response = await stranger().initialize();
  assertFalse(response.headers.has("mcp-session-id"));
  assertEquals((await response.json()).error.message, "No such server");
});

handlerTest("only 2025-03-26 has batches", {}, async ({ connect }) => {
  const batch = [{ id: "a", method: "ping" }, { method: "n" }, { id: "b", method: "ping" }];
  const [old] = await connect("2025-03-26");
  assertEquals((await messagesOf(old.post(batch))).map(({ id }) => id), ["a", "b"]);
  assertEquals(await statusOf(old.post([{ method: "n" }])), 202);
  assertEquals(await statusOf(old.post([batch[0], batch[0]])), 400);
  assertEquals(await statusOf(old.post([{ id: 1, method: "initialize" }])), 400);
  const [recent] = await connect();
  assertEquals(await statusOf(recent.post(batch)), 400);
});

handlerTest("each fault of a request has its status", {}, async ({ connect, stranger }) => {
  const [client, server] = await connect();
  client.post({ id: "open", method: "slow" });
  await server.received("slow");
  const ping = (headers) => client.request("ping", {}, { headers });
  const cases = [
    [200, ping({ "accept": "*/*", "content-type": "Application/JSON; charset=utf-8" })],
    [406, ping({ accept: "application/json" })],
    [406, client.fetch("GET", { headers: { accept: "text/html" } })],
    [415, ping({ "content-type": "text/plain" })],
    [400, ping({ "mcp-protocol-version": "1999-01-01" })],
    [400, ping({ "mcp-session-id": undefined })],
    [404, ping({ "mcp-session-id": "other" })],
    [405, client.fetch("PUT")],
    [405, stranger().fetch("GET")],
    [400, client.post("{")],
    [400, client.post("[]")],
    [400, client.initialize()],
    [400, client.post({ id: "open", method: "ping" })],
  ];
  const statuses = await Promise.all(cases.map(([, response]) => statusOf(response)));
  assertEquals(statuses, cases.map(([status]) => status));
});

handlerTest("no headers make the handler throw, hang or admit a stranger", {
  stateless: emptyResult,
}, async ({ connect }) => {
  const [client] = await connect();
  const id = client.headers["mcp-session-id"];
  const words = [id, MODERN, "2025-11-25", "application/json", "text/event-stream", "*/*", "-1"];
  const pieces = [...words, ..."/,;= *\té", "q=0", "__proto__", "9".repeat(30), "chunked"];
  const names = ["accept", "content-type", "content-length", "transfer-encoding", "last-event-id"];
  for (let seed = 0; seed < 1500; seed++) {
    const random = new Random(seed);
    const junk = () => Array.from({ length: random.below(4) }, () => random.pick(pieces)).join("");
    const headers = Object.fromEntries(
      [...names, "mcp-session-id", "mcp-protocol-version"].filter(() => random.chance(0.3))
        .map((name) => [name, random.chance(0.2) ? undefined : junk()]),
    );
    const isGet = random.chance(0.3);
    const response =
      await (isGet ? client.fetch("GET", { headers }) : client.request("ping", {}, { headers }));
    assert([200, 400, 404, 405, 406, 413, 415].includes(await statusOf(response)), `seed ${seed}`);
    const presented = "mcp-session-id" in headers ? headers["mcp-session-id"]?.trim() : id;
    const modern = !isGet && presented === undefined && headers["mcp-protocol-version"];
    assert(!response.ok || presented === id || modern, `seed ${seed}`);
  }
});

handlerTest("a body passes at the limit and gets 413 above it", {}, async ({ connect }) => {
  const [client, server] = await connect();
  const body = new Uint8Array(MAX_FRAME_BYTES + 1).fill(0x20);
  new TextEncoder().encodeInto('{"jsonrpc":"2.0","method":"large"}', body);
  for (const declared of [true, false]) {
    const post = (size) =>
      client.fetch("POST", {
        body: ReadableStream.from([body.subarray(0, 9), body.subarray(9, size)]),
        headers: { "content-length": declared ? `${size}` : undefined },
      });
    assertEquals(await statusOf(post(MAX_FRAME_BYTES)), 202);
    assertEquals(server.frames.pop().text.length, MAX_FRAME_BYTES);
    const refused = await post(MAX_FRAME_BYTES + 1);
    assertEquals(refused.status, 413);
    assertStringIncludes(await refused.text(), "128 MiB");
  }
});

handlerTest("a client that does not read holds the server back", {}, async ({ connect }) => {
  const [client, server] = await connect();
  const response = await client.fetch("GET");
  for (let line = 0; line < 8; line++) server.client.send(log("x".repeat(100_000)));
  const [pressure] = await until(
    "pressure",
    () => server.client.ready() && [server.client.ready()],
  );
  await new Events(response).expect(8);
  await pressure;
  assertEquals(server.client.ready(), undefined);
});

handlerTest("a server that does not read holds the client back", {}, async ({ connect }) => {
  const [[client, server], [other]] = [await connect(), await connect()];
  const room = Promise.withResolvers();
  server.pressure = room.promise;
  const response = client.request("ping");
  await messagesOf(other.request("ping"));
  assertEquals(server.frames.length, 2);
  room.resolve();
  assertEquals(await statusOf(response), 200);
});

Deno.test("a quiet reply becomes a stream of comments", async () => {
  mock.timers.enable({ apis: ["setTimeout"] });
  try {
    const reply = new Reply(new Request("http://localhost"), () => {});
    for (const ms of [10, 1000]) mock.timers.tick(ms);
    const events = new Events(await reply.response);
    while (events.comments < 2) {
      mock.timers.tick(15_000);
      await new Promise(setImmediate);
    }
    reply.end(resultFor(request(1, "slow"), {}));
    assertEquals((await events.ended).length, 1);
  } finally {
    mock.timers.reset();
  }
});

Deno.test("a reply takes the largest frame, and is cut off when far more is unread", async () => {
  const gone = Promise.withResolvers();
  const reply = new Reply(new Request("http://localhost"), gone.resolve);
  const mebibyte = { text: "x".repeat(1 << 20) };
  for (let size = 0; size < MAX_FRAME_BYTES; size += 1 << 20) reply.send(mebibyte);
  await Promise.resolve();
  assert(reply.open);
  for (let count = 0; count < 16; count++) reply.send(mebibyte);
  await gone.promise;
  assertEquals([reply.open, reply.ready()], [false, undefined]);
});

handlerTest("only a session with no stream and no call expires", {
  sessionIdleMs: 0,
}, async ({ connect, handler }) => {
  const [idle, listening, calling] = [await connect(), await connect(), await connect()];
  await listening[0].listen();
  await calling[0].request("slow", {}, { signal: AbortSignal.abort() });
  handler.review(false);
  assertEquals([idle, listening, calling].map(([, { closed }]) => closed), [true, false, false]);
  assertEquals(await statusOf(idle[0].request("ping")), 404);
});

handlerTest("at the cap, only a client that has hung up loses its place", {
  maxSessions: 2,
}, async ({ connect, stranger }) => {
  const [[quiet], [leaver, server]] = [await connect(), await connect()];
  const stream = await leaver.fetch("GET");
  assertEquals(await statusOf(stranger().initialize()), 503);
  await stream.body.cancel();
  const racers = [stranger().initialize(), stranger().initialize()];
  assertEquals((await Promise.all(racers.map(statusOf))).sort(), [200, 503]);
  assertEquals([server.closed, await statusOf(quiet.request("ping"))], [true, 200]);
});

handlerTest("a superseded handler finishes calls and sends the rest away", {
  stateless: emptyResult,
}, async ({ connect, stranger, handler }) => {
  const [[idle], [client, server]] = [await connect(), await connect()];
  const events = await idle.listen();
  const response = client.request("slow");
  await server.received("slow");
  server.client.send(request("q", "ask"));
  handler.review(true);
  assertEquals([await events.ended, await statusOf(idle.request("ping"))], [[], 404]);
  for (const refused of [await stranger().initialize(), await stranger().modern("tools/list")]) {
    assertEquals([refused.status, refused.headers.get("retry-after")], [503, "0"]);
  }
  await client.post({ id: "q", result: {} });
  assertEquals([server.frames.at(-1).id, handler.busy], ["q", true]);
  await server.answer("slow");
  assertEquals(labels(await messagesOf(response)), ["ask", "slow"]);
  handler.review(true);
  assertEquals([handler.busy, server.closed], [false, true]);
});

{
  const replies = [];
  const stateless = (request) => {
    replies.push(new Reply(request, () => {}));
    replies.at(-1).keepAlive();
    return replies.at(-1).response;
  };
  handlerTest("a modern call is work until its stream ends, and a listen stream is none", {
    stateless,
  }, async ({ stranger, handler }) => {
    const listening = new Events(await stranger().modern("subscriptions/listen"));
    assertFalse(handler.busy);
    const [finished, abandoned] = [await stranger().modern("a"), await stranger().modern("b")];
    handler.review(true);
    await listening.ended;
    await abandoned.body.cancel();
    assertEquals([replies.map(({ open }) => open), handler.busy], [[false, true, false], true]);
    replies[1].end(resultFor(request(1, "a"), {}));
    assertEquals([(await messagesOf(finished)).length, handler.busy], [1, false]);
  });
}

handlerTest("without a modern half, a probe gets no modern error", {}, async ({ stranger }) => {
  const response = await stranger().modern("server/discover");
  assertEquals([response.status, (await response.json()).error.code], [400, -32000]);
});

handlerTest("without a legacy half, initialize learns what is supported", {
  session: undefined,
  stateless: emptyResult,
}, async ({ stranger }) => {
  const [{ error }] = await messagesOf(stranger().initialize());
  assertEquals([error.code, error.data.supported], [-32022, [MODERN]]);
});
