import { assert, assertEquals, assertMatch, assertRejects } from "@std/assert";
import { ErrorCode, MAX_FRAME_BYTES } from "../mcp/wire/frame.ts";
import { event, JSON_TYPE, listen, onTool, SSE, sseRemote } from "./support/remote.ts";
import { streamableRemote, toolResult } from "./support/remote.ts";
import { until } from "./support/until.ts";
import { worldTest } from "./support/world.ts";

const echo = (client, value = "hi") => client.call("echo", { value });

worldTest(
  "a session is opened in order, carries its headers, and is deleted at the end",
  async (world) => {
    let accepted = false;
    const early = [];
    const remote = await streamableRemote(world, {
      stream: true,
      async before({ message, method }) {
        if (message?.method === "notifications/initialized") {
          await new Promise((resolve) => setTimeout(resolve, 100));
          accepted = true;
        } else if (!accepted && message?.method !== "initialize") early.push(method);
      },
    });
    const client = await world.spawn([remote.url]).start({}, "2025-06-18");
    assertEquals(await echo(client, "é😀"), "é😀");
    assertEquals(early, []);
    assertEquals(remote.seen("tools/call")[0].headers["mcp-protocol-version"], "2025-06-18");
    await until("the stream opens", () => remote.streams.size);
    for (const stream of remote.streams) stream.write(event({ id: 0, method: "roots/list" }));
    await until(
      "the answer arrives",
      () => remote.ran.some(({ id, result }) => id === 0 && result),
    );
    client.send({ method: "notifications/roots/list_changed" });
    assertEquals(await client.end(), 0);
    assertEquals([remote.runs("notifications/roots/list_changed"), remote.sessions.size], [1, 0]);
    assertEquals([world.daemons(), client.stderr], [[], ""]);
  },
);

worldTest("the text of a message is kept, with a BOM and line breaks taken out", async (world) => {
  const result = `{"n":9007199254740993,\r\n"f":1.10}`;
  const remote = await streamableRemote(world, {
    before: onTool(
      "exact",
      (response) =>
        response.writeHead(200, JSON_TYPE).end(
          `\uFEFF{"jsonrpc":"2.0","id":"x","result":${result}}\n`,
        ),
    ),
  });
  const client = await world.spawn([remote.url]).start();
  const line =
    `{"id":"x", "jsonrpc":"2.0","method":"tools/call","params":{"name":"exact","n":1.0}}`;
  const answer = client.response("x");
  client.write(line);
  await answer;
  assertEquals(remote.seen("tools/call")[0].body, line);
  assertMatch(client.lines.at(-1), /"n":9007199254740993,\s+"f":1\.10\}\}$/);
});

for (const lostStatus of [404, 400]) {
  worldTest(`a session that is lost with ${lostStatus} costs one handshake`, async (world) => {
    const remote = await streamableRemote(world, { lostStatus });
    const client = await world.spawn([remote.url]).start();
    await client.result("resources/subscribe", { uri: "x://a" });
    remote.sessions.clear();
    const values = Array.from({ length: 20 }, (_, index) => index);
    assertEquals(await Promise.all(values.map((value) => echo(client, value))), values);
    assertEquals(["initialize", "resources/subscribe", "tools/call"].map(remote.runs), [2, 2, 20]);
  });
}

worldTest(
  "a request that is turned down gets the server's error, and the session stays",
  async (world) => {
    const refusal = (status, code) => (response) =>
      response.writeHead(status, JSON_TYPE)
        .end(JSON.stringify({ jsonrpc: "2.0", id: null, error: { code, message: "No" } }));
    const tools = {
      bad: refusal(400, -32602),
      unknown: refusal(404, -32601),
      big: (r) => r.writeHead(413).end("Too big"),
    };
    const remote = await streamableRemote(world, {
      before: ({ message }, response) => tools[message?.params?.name]?.(response),
    });
    const client = await world.spawn([remote.url]).start();
    assertEquals((await client.attempt("bad")).error, { code: -32602, message: "No" });
    assertEquals((await client.attempt("unknown")).error.code, -32601);
    assertMatch(
      (await client.attempt("big")).error.message,
      /127\.0\.0\.1:\d+ answered HTTP 413: Too big/,
    );
    assertEquals([remote.runs("initialize"), remote.seen("tools/call").length], [1, 3]);
  },
);

worldTest("a call that may have run fails, and is never sent again", async (world) => {
  const faults = {
    cut: (response) => response.socket.destroy(),
    ended: (response) => response.writeHead(200, SSE).end(": bye\n\n"),
    gateway: (response) => response.writeHead(502).end("<html>Bad gateway</html>"),
    unavailable: (response) => response.writeHead(503).end(),
    slow: (response) => response.writeHead(408).end(),
    page: (response) => response.writeHead(200, { "content-type": "text/html" }).end("<html>"),
  };
  const remote = await streamableRemote(world, {
    before: ({ message }, response) => faults[message?.params?.name]?.(response),
  });
  const client = await world.spawn([remote.url]).start();
  for (const name of Object.keys(faults)) {
    assertEquals(await echo(client), "hi");
    assertEquals((await client.attempt(name)).error.code, ErrorCode.OUTCOME_UNKNOWN, name);
  }
  assertEquals([remote.seen("tools/call").length, remote.runs("initialize")], [12, 1]);
});

worldTest(
  "a call that is put off is sent again in the same session, while others finish",
  async (world) => {
    const refusals = [[503, { "retry-after": "0" }], [429, {}]];
    let finish;
    const remote = await streamableRemote(world, {
      before({ message }, response) {
        const name = message?.params?.name;
        if (name === "echo" && refusals.length) {
          return response.writeHead(...refusals.shift()).end();
        }
        if (name !== "slow") return false;
        response.writeHead(200, SSE).write(": working\n\n");
        return finish = () => response.end(event({ id: message.id, result: toolResult("done") }));
      },
    });
    const client = await world.spawn([remote.url]).start();
    const slow = client.call("slow");
    await until("the slow call runs", () => finish);
    assertEquals(await echo(client), "hi");
    finish();
    assertEquals(await slow, "done");
    assertEquals([remote.runs("initialize"), remote.runs("tools/call"), remote.seen("DELETE")], [
      1,
      1,
      [],
    ]);
  },
);

worldTest("a long Retry-After fails calls without a request", async (world) => {
  const remote = await streamableRemote(world, {
    before: onTool("echo", (response) => response.writeHead(429, { "retry-after": "3600" }).end()),
  });
  const client = await world.spawn([remote.url]).start();
  for (const _ of [1, 2]) assertMatch((await client.attempt("echo")).error.message, /HTTP 429/);
  assertEquals(remote.seen("tools/call").length, 1);
});

worldTest(
  "calls fail during an outage, and the session and its stream come back unprompted",
  async (world) => {
    const remote = await streamableRemote(world, { stream: true });
    const client = await world.spawn([remote.url]).start();
    await echo(client);
    await until("the stream opens", () => remote.streams.size);
    await remote.down();
    await until("the outage is logged", () => client.stderr.includes("Cannot connect"));
    await remote.up();
    await client.expect("notifications/tools/list_changed");
    await until("the stream opens again", () => remote.streams.size);

    client.stderr = "";
    await remote.down();
    await until("the next is logged", () => client.stderr.includes("Cannot connect"));
    const { error } = await client.attempt("echo");
    assertEquals(error.code, ErrorCode.UNAVAILABLE);
    assertMatch(error.message, /127\.0\.0\.1:\d+: .*refused/i);
    await remote.up();
    assertEquals([await echo(client), remote.runs("initialize")], ["hi", 1]);
  },
);

worldTest(
  "the server's stream resumes from its last event, and shows a lost session",
  async (world) => {
    const remote = await streamableRemote(world, { stream: true });
    const client = await world.spawn([remote.url]).start();
    const next = () =>
      until("a stream opens", () => [...remote.streams].find((stream) => !stream.writableEnded));
    (await next()).end(event({ method: "notifications/message" }, "e1"));
    const second = await next();
    assertEquals(remote.seen("GET")[1].headers["last-event-id"], "e1");
    remote.sessions.clear();
    second.end();
    await next();
    assertEquals([remote.runs("initialize"), client.received("notifications/message").length], [
      2,
      1,
    ]);
  },
);

worldTest(
  "a call's stream that ends early is resumed, or fails the call if it cannot be",
  async (world) => {
    let id;
    const remote = await streamableRemote(world, {
      before({ message, headers }, response) {
        const from = headers["last-event-id"];
        if (message?.method === "tools/call") {
          id = message.id;
          return response.writeHead(200, SSE).end(
            `id: ${message.params.name}\nretry: 10\ndata:\n\n`,
          );
        }
        if (from === "polled") {
          return response.writeHead(200, SSE).end(event({ method: "step" }, "later"));
        }
        if (from === "later") {
          return response.writeHead(200, SSE).write(event({ id, result: toolResult(7) })), true;
        }
      },
    });
    const client = await world.spawn([remote.url]).start();
    assertEquals([await client.call("polled"), client.received("step").length], [7, 1]);
    assertMatch(
      (await client.attempt("forgotten")).error.message,
      /outcome is unknown.*Cannot resume/,
    );
    assertEquals(remote.seen("tools/call").length, 2);
  },
);

worldTest(
  "a flood of calls is held to a bounded number of connections, past which answers still go",
  async (world) => {
    const held = [];
    const remote = await streamableRemote(world, {
      before: onTool("hold", (response, { id }) => held.push([response.writeHead(200, SSE), id])),
    });
    const client = await world.spawn([remote.url]).start();
    const calls = Array.from({ length: 300 }, () => client.call("hold"));
    await until("the limit is reached", () => held.length === 256);
    held[0][0].write(event({ id: "q", method: "roots/list" }));
    await until("the answer arrives", () => remote.ran.some(({ id }) => id === "q"));
    assertEquals(held.length, 256);
    let answered = 0;
    await until("all are answered", () => {
      for (const [response, id] of held.splice(0)) {
        answered++, response.end(event({ id, result: toolResult(1) }));
      }
      return answered === 300;
    });
    await Promise.all(calls);
  },
);

worldTest(
  "a large event arrives whole, and one past the limit fails only its call",
  async (world) => {
    const large = "é😀x".repeat(1 << 20);
    const remote = await streamableRemote(world, {
      before: ({ message }, response) =>
        message?.params?.name === "large"
          ? response.writeHead(200, SSE).end(event({ id: message.id, result: toolResult(large) }))
          : message?.params?.name === "huge" &&
            response.writeHead(200, SSE).end(`data: ${"x".repeat(MAX_FRAME_BYTES + 100)}\n\n`),
    });
    const client = await world.spawn([remote.url]).start();
    assert(await client.call("large") === large);
    assertEquals((await client.attempt("huge")).error.code, ErrorCode.TOO_LARGE);
    assert(await echo(client, large) === large);
  },
);

worldTest(
  "a server that never answers the handshake gets three attempts, and is named",
  async (world) => {
    const remote = await listen(world, () => {});
    const client = world.spawn([`${remote.origin}/mcp?key=s3cret`, "--connect-timeout", "0.4"]);
    const error = await assertRejects(() => client.start(), Error, `127.0.0.1:${remote.port}`);
    await client.end();
    assertEquals(remote.log.length, 3);
    assert(!(error.message + client.stderr).includes("s3cret"));
  },
);

worldTest("a refusal that cannot change is not tried again", async (world) => {
  for (const [status, requests, text] of [[404, 2, "no MCP endpoint"], [401, 1, "HTTP 401"]]) {
    const remote = await listen(world, (_, response) => response.writeHead(status).end());
    await assertRejects(() => world.spawn([remote.origin, "--no-oauth"]).start(), Error, text);
    assertEquals(remote.log.length, requests);
  }
});

worldTest("each transport is found by fallback from the other", async (world) => {
  const [old, current] = [await sseRemote(world), await streamableRemote(world)];
  assertEquals(await echo(await world.spawn([old.url]).start()), "hi");
  assertEquals(
    await echo(await world.spawn([current.url, "--transport", "sse-first"]).start()),
    "hi",
  );
  await assertRejects(
    () => world.spawn([old.url, "--transport", "http-only"]).start(),
    Error,
    "404",
  );
});

worldTest(
  "an HTTP+SSE stream that drops fails its calls, and is replaced with a handshake",
  async (world) => {
    const remote = await sseRemote(world);
    const client = await world.spawn([remote.url, "--transport", "sse-only"]).start();
    const lost = client.attempt("never");
    await until("the call arrives", () => remote.seen("tools/call").length);
    remote.streams[0].end();
    assertEquals((await lost).error.code, ErrorCode.OUTCOME_UNKNOWN);
    assertEquals([await echo(client), remote.seen("initialize").length], ["hi", 2]);
  },
);

worldTest("an HTTP+SSE endpoint at another origin is refused", async (world) => {
  const other = await listen(world, (_, response) => response.end());
  const remote = await sseRemote(world, {
    greeting: `event: endpoint\ndata: ${other.origin}/m\n\n`,
  });
  await assertRejects(() => world.spawn([remote.url]).start(), Error, "outside its own origin");
  assertEquals(other.log, []);
});

worldTest("an answer that is put off is sent again, on either transport", async (world) => {
  for (const remoteOf of [streamableRemote, sseRemote]) {
    let refusals = 2;
    const remote = await remoteOf(world, {
      stream: true,
      before: ({ message }, response) =>
        message?.result && refusals-- > 0 && response.writeHead(429).end(),
    });
    await world.spawn([remote.url]).start();
    const stream = await until("the stream opens", () => [...remote.streams][0]);
    stream.write(event({ id: "q", method: "roots/list" }));
    await until("the answer gets through", () => refusals < 0);
  }
});

worldTest("a key that the server quotes in its refusal is masked", async (world) => {
  const remote = await listen(
    world,
    ({ headers, query }, response) =>
      response.writeHead(403).end(`Bad key ${headers.authorization.slice(7)} for ${query}`),
  );
  const client = world.spawn([
    `${remote.origin}/?key=s3cret-query`,
    "--header",
    "Authorization: Bearer s3cret-header",
  ]);
  await assertRejects(() => client.start(), Error, "Bad key *** for key=***");
  await client.end();
  assertMatch(client.stderr, /Bad key \*\*\* for key=\*\*\*/);
});

worldTest(
  "a 404 or 400 that answers the call itself does not pass for a lost session",
  async (world) => {
    const remote = await streamableRemote(world, {
      before({ message: { id, method, params } = {} }, response) {
        const [status, code] = method === "ping" ? [400, -32601] : [Number(params?.name), -32002];
        return status && response.writeHead(status, JSON_TYPE)
          .end(JSON.stringify({ jsonrpc: "2.0", id, error: { code, message: "No" } }));
      },
    });
    const client = await world.spawn([remote.url]).start();
    for (const name of ["404", "400"]) {
      assertEquals(
        (await client.attempt(name)).error.code,
        -32002,
      );
    }
    assertEquals([remote.runs("initialize"), remote.seen("tools/call").length], [1, 2]);
  },
);

worldTest("a call fails when its HTTP+SSE session ends behind a silent stream", async (world) => {
  let lost = false;
  const remote = await sseRemote(world, {
    before: ({ query }, response) =>
      lost && query.get("stream") === "0" && response.writeHead(404).end(),
  });
  const client = await world.spawn([remote.url]).start();
  const waiting = client.attempt("never");
  await until("the call arrives", () => remote.seen("tools/call").length);
  lost = true;
  assertEquals(await echo(client), "hi");
  assertEquals((await waiting).error.code, ErrorCode.OUTCOME_UNKNOWN);
});

worldTest("an acknowledgement whose body comes late keeps its connection", async (world) => {
  const held = [];
  const remote = await sseRemote(world, {
    before: ({ message }, response) =>
      message?.method === "notifications/held" &&
      (response.writeHead(202).flushHeaders(), held.push(response)),
  });
  const client = await world.spawn([remote.url]).start();
  client.send({ method: "notifications/held" });
  await echo(client);
  await echo(client);
  held[0].end("Accepted");
  assert(!remote.seen("notifications/held")[0].socket.destroyed);
});

worldTest("an HTTP+SSE server that opens its stream for a POST too is found", async (world) => {
  const remote = await sseRemote(world, {
    before: ({ method, path }, response) =>
      method === "POST" && path === "/sse" &&
      response.writeHead(200, SSE).write("event: endpoint\ndata: /messages\n\n"),
  });
  assertEquals(await echo(await world.spawn([remote.url]).start()), "hi");
});

worldTest("a refusal whose body never ends still fails its call", async (world) => {
  const remote = await streamableRemote(world, {
    before: onTool("stall", (response) => response.writeHead(502).write("Bad")),
  });
  const client = await world.spawn([remote.url]).start();
  assertMatch((await client.attempt("stall")).error.message, /HTTP 502/);
});

worldTest("an error that names no request answers the call that it came back on", async (world) => {
  const error = { code: -32603, message: "The database is down" };
  const remote = await streamableRemote(world, {
    before: onTool(
      "fail",
      (response) => response.writeHead(200, SSE).end(event({ id: null, error })),
    ),
  });
  const client = await world.spawn([remote.url]).start();
  assertEquals([(await client.attempt("fail")).error, client.inbox], [error, []]);
});

worldTest("a call that is only acknowledged is answered once, from the stream", async (world) => {
  const remote = await streamableRemote(world, {
    stream: true,
    before: onTool("later", (response) => response.writeHead(202).end()),
  });
  const client = await world.spawn([remote.url]).start();
  const [stream] = await until("the stream opens", () => remote.streams.size && remote.streams);
  stream.write(event({ method: "notifications/open" }));
  await client.expect("notifications/open");
  const [answered, dropped] = ["a", "b"].map((id) => client.attempt("later", {}, { id }));
  await until("both arrive", () => remote.seen("tools/call").length === 2);
  await echo(client);
  stream.end(event({ id: "a", result: toolResult(1) }).repeat(2));
  assertEquals((await answered).result, toolResult(1));
  assertEquals((await dropped).error.code, ErrorCode.OUTCOME_UNKNOWN);
  assertEquals(client.inbox.length, 1);
});
