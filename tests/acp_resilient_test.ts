import { agent, client } from "@agentclientprotocol/sdk";
import { createWebSocketStream as officialStream } from "@agentclientprotocol/sdk/experimental/ws-client";
import { assert, assertEquals, assertMatch, assertRejects } from "@std/assert";
import { delay } from "@std/async/delay";
import NodeWebSocket from "ws";
import { createResilientStream, createWebSocketStream } from "../acp/mod.ts";
import { ErrorCode } from "../mcp/wire/frame.ts";
import { AUTHORIZED, bareServer, chunk, handlerServer, HELLO, linkTo } from "./acp/peers.ts";
import { message, numerals, officialServer, Peer, promptOf, scriptedAgent } from "./acp/peers.ts";
import { upgradeServer } from "./acp/peers.ts";
import { Random } from "./support/random.ts";
import { until } from "./support/until.ts";
import { worldTest } from "./support/world.ts";

const SESSION = { cwd: "/work", mcpServers: [], additionalDirectories: ["/lib"] };
const never = () => new Promise(() => {});
const say = (peer, text) => peer.send({ method: "session/update", params: chunk("s", text) });
const textsOf = (peer) => peer.received("session/update").map((m) => m.params.update.content?.text);

/** A resilient client with the session "s" open, over a link that can be cut. */
async function connect(world, url, options) {
  const link = await linkTo(world, await url);
  const states = [];
  const stopping = new AbortController();
  world.defer(() => stopping.abort());
  const peer = new Peer(createResilientStream(link.url, {
    ...AUTHORIZED,
    signal: stopping.signal,
    minDelayMs: 1,
    maxDelayMs: 20,
    onStateChange: (state) => states.push(state),
    ...options,
  }));
  await peer.request("initialize", HELLO);
  await peer.request("session/new", SESSION);
  const reach = (how) => until(`it is ${how}`, () => states.find((state) => state.how === how));
  return { peer, link, states, reach };
}

const sdkAgent = () =>
  agent({ name: "agent" })
    .onRequest("initialize", () => ({ protocolVersion: 1, agentCapabilities: {} }))
    .onRequest("session/new", () => ({ sessionId: "s" }))
    .onRequest("session/prompt", async ({ client }) => {
      const options = [{ optionId: "yes", name: "Yes", kind: "allow_once" }];
      const question = { sessionId: "s", toolCall: { toolCallId: "t" }, options };
      const { outcome } = await client.request("session/request_permission", question);
      await client.notify("session/update", chunk("s", outcome.optionId));
      return { stopReason: "end_turn" };
    });

const PAIRINGS = [
  ["the official stream", officialStream, "our handler", handlerServer],
  ["our stream", createWebSocketStream, "our handler", handlerServer],
  ["our resilient stream", createResilientStream, "our handler", handlerServer],
  ["our stream", createWebSocketStream, "the official server", officialServer],
  ["our resilient stream", createResilientStream, "the official server", officialServer],
];
for (const [streamName, open, serverName, start] of PAIRINGS) {
  worldTest(
    `the official client and agent have a turn over ${streamName} and ${serverName}`,
    async (world) => {
      const stream = open(await start(world, sdkAgent()), {
        ...AUTHORIZED,
        WebSocket: NodeWebSocket,
      });
      const said = [];
      const { stopReason } = await client({ name: "client" })
        .onRequest(
          "session/request_permission",
          () => ({ outcome: { outcome: "selected", optionId: "yes" } }),
        )
        .onNotification(
          "session/update",
          ({ params }) => void said.push(params.update.content.text),
        )
        .connectWith(stream, async (context) => {
          await context.request("initialize", HELLO);
          await context.request("session/new", SESSION);
          const result = await context.request("session/prompt", promptOf("s", "go"));
          await until("the update is handled", () => said.length);
          return result;
        });
      assertEquals([stopReason, said], ["end_turn", ["yes"]]);
    },
  );
}

for (const open of [createWebSocketStream, createResilientStream]) {
  worldTest(`${open.name} exchanges batches with the official server of 1.4`, async (world) => {
    const v2 = await import("acp-sdk-1/experimental/v2");
    const info = { name: "peer", version: "1" };
    const agent = v2.agent(info)
      .onRequest("initialize", () => ({ protocolVersion: 2, info, capabilities: { session: {} } }))
      .onRequest("session/new", ({ params }) => ({ sessionId: params.cwd }));
    const peer = new Peer(open(await officialServer(world, agent, "acp-sdk-1")));
    await peer.request("initialize", { protocolVersion: 2, info });
    await peer.writer.write(
      ["/a", "/b"].map((cwd) => message({ id: cwd, method: "session/new", params: { cwd } })),
    );
    const [batch] = await until("the batch is answered", () => peer.inbox.length && peer.inbox);
    assertEquals(batch.map(({ result }) => result.sessionId).sort(), ["/a", "/b"]);
    await peer.writer.close();
  });
}

worldTest(
  "with a plain server, a lost prompt fails and the session is loaded without its history",
  async (world) => {
    const agent = scriptedAgent({
      "session/prompt": (_, peer) =>
        say(peer, "live").then(agent.peers.length === 1 ? never : undefined),
      "session/load": (_, peer) => say(peer, "history"),
    }, { loadSession: true });
    const { peer, link, reach } = await connect(world, officialServer(world, agent));
    const lost = peer.request("session/prompt", promptOf("s", "first"));
    await peer.expect("session/update");
    link.reset();
    assertEquals((await lost).error.code, ErrorCode.OUTCOME_UNKNOWN);
    assertEquals((await peer.request("session/prompt", promptOf("s", "second"))).result, {});
    assertEquals(textsOf(peer), ["live", "live"]);
    assertEquals(agent.peers[1].inbox.slice(1).map(({ method, params }) => [method, params]), [
      ["session/load", { ...SESSION, sessionId: "s" }],
      ["session/prompt", promptOf("s", "second")],
    ]);
    assertEquals(await reach("restored"), {
      status: "connected",
      how: "restored",
      lossless: false,
      lostSessions: [],
    });
  },
);

worldTest(
  "with a plain server, resume is preferred, with sign-in on demand and the latest settings",
  async (world) => {
    const agent = scriptedAgent({
      "session/resume"(_, peer) {
        if (!peer.received("authenticate").length) throw { code: -32000, message: "Sign in" };
      },
      "session/prompt": (_, peer) =>
        peer.send({
          method: "session/update",
          params: {
            sessionId: "s",
            update: { sessionUpdate: "current_mode_update", currentModeId: "plan" },
          },
        }),
    }, { loadSession: true, sessionCapabilities: { resume: {} } });
    const { peer, link, reach } = await connect(world, officialServer(world, agent));
    await peer.request("authenticate", { methodId: "key" });
    await peer.request("session/set_mode", { sessionId: "s", modeId: "bypass" });
    await peer.request("session/set_config_option", {
      sessionId: "s",
      configId: "model",
      value: "big",
    });
    await peer.request("session/prompt", promptOf("s", "go"));
    link.reset();
    await reach("restored");
    assertEquals(
      agent.peers[1].inbox.map(({ method, params }) => params.modeId ?? params.value ?? method),
      [
        ...["initialize", "session/resume", "authenticate", "session/resume", "big", "plan"],
      ],
    );
  },
);

worldTest(
  "a session that the agent cannot restore is reported, and requests for it fail",
  async (world) => {
    const agent = scriptedAgent();
    const { peer, link, reach } = await connect(world, officialServer(world, agent));
    link.reset();
    assertEquals((await reach("restored")).lostSessions, ["s"]);
    const { error } = await peer.request("session/prompt", promptOf("s", "go"));
    assertEquals(error.code, ErrorCode.UNAVAILABLE);
    assertMatch(error.message, /neither resume nor load/);
    assertEquals(agent.peers[1].inbox.map(({ method }) => method), ["initialize"]);
  },
);

worldTest(
  "a late answer to a lost agent's question does not pass for an answer to the next",
  async (world) => {
    const agent = scriptedAgent({
      "session/prompt": async (_, peer) =>
        (await peer.request("session/request_permission", {})).result,
    }, { loadSession: true });
    const { peer, link } = await connect(world, officialServer(world, agent));
    const lost = peer.request("session/prompt", promptOf("s", "first"));
    await peer.expect("session/request_permission");
    link.reset();
    await lost;
    const turn = peer.request("session/prompt", promptOf("s", "second"));
    const [old, fresh] = await peer.expect("session/request_permission", 2);
    assertEquals(peer.received("$/cancel_request").map(({ params }) => params.requestId), [old.id]);
    peer.send({ id: old.id, result: { choice: "allow" } });
    peer.send({ id: fresh.id, result: { choice: "reject" } });
    assertEquals((await turn).result, { choice: "reject" });
  },
);

worldTest(
  "each socket has the same headers and the cookies so far, until a credential is refused",
  async (world) => {
    const seen = [];
    const url = bareServer(world, (socket, { headers }) => {
      seen.push([headers.authorization, headers.cookie]);
      socket.on(
        "message",
        (data) => socket.send(JSON.stringify(message({ id: JSON.parse(data).id, result: {} }))),
      );
    }, ["Set-Cookie: node=a"]);
    const { peer, link, reach } = await connect(world, url, { WebSocket: NodeWebSocket });
    link.reset();
    await reach("restored");
    const { Authorization } = AUTHORIZED.headers;
    assertEquals(seen, [[Authorization, undefined], [Authorization, "node=a"]]);
    link.target = new URL(handlerServer(world, scriptedAgent(), { token: "another" }));
    link.reset();
    assertEquals((await peer.ended).status, 401);
    assertEquals(link.connections, 3);
  },
);

worldTest("a server that has never answered gets six attempts", async (world) => {
  let attempts = 0;
  const url = await upgradeServer(world, (_, socket) => (attempts++, socket.destroy()));
  const peer = new Peer(createResilientStream(url, { minDelayMs: 10, WebSocket: NodeWebSocket }));
  assertEquals((await peer.request("initialize", HELLO)).error.code, ErrorCode.UNAVAILABLE);
  assertEquals([(await peer.ended).kind, attempts], ["network", 6]);
});

for (const [make, WebSocket] of [["built-in", undefined], ["ws", NodeWebSocket]]) {
  worldTest(
    `${make}: 100,000 updates cross 200 cuts, some silent, once each and in order`,
    async (world) => {
      const [UPDATES, CUTS, random] = [100_000, 200, new Random(make.length)];
      const perCut = UPDATES / CUTS;
      const agent = scriptedAgent({
        async "session/prompt"(_, end) {
          for (let n = 0; n < UPDATES; n += perCut) {
            const [cutAt, before] = [n + random.below(perCut), resumes()];
            for (let update = n; update < n + perCut; update++) {
              await say(end, String(update));
              if (update % 10 === 0) peer.send({ method: "_note", params: { n: update / 10 } });
              if (update !== cutAt) continue;
              await delay(random.below(2));
              if (random.chance(0.05)) link.silence();
              else link.reset();
            }
            while (resumes() === before) await delay(1);
          }
        },
      });
      const options = { WebSocket, heartbeatMs: 60, maxDelayMs: 1 };
      const { peer, link, states } = await connect(world, handlerServer(world, agent), options);
      const resumes = () => states.filter(({ how }) => how === "resumed").length;
      assertEquals((await peer.request("session/prompt", promptOf("s", "go"))).result, {});
      await peer.writer.close();

      assert(resumes() >= CUTS && states.some(({ error }) => error?.kind === "silent"));
      assertEquals(textsOf(peer).join(), numerals(UPDATES).join());
      const [end, ...others] = agent.peers;
      assertEquals([await end.ended, others], [undefined, []]);
      assertEquals(
        end.received("_note").map(({ params }) => params.n).join(),
        numerals(UPDATES / 10).join(),
      );
    },
  );
}

worldTest(
  "the agent is paused for a reader that has stopped, even on a socket that cannot pause",
  async (world) => {
    let said = 0;
    const agent = scriptedAgent({
      async "session/prompt"(_, peer) {
        for (; said < 400; said++) await say(peer, "x".repeat(100_000));
      },
    });
    const { readable, writable } = createResilientStream(handlerServer(world, agent), AUTHORIZED);
    const writer = writable.getWriter();
    await writer.write(message({ id: 1, method: "initialize", params: HELLO }));
    await writer.write(message({ id: 2, method: "session/prompt" }));
    await until("the agent has begun", () => said > 10);
    await delay(300);
    assert(said < 100, `${said} messages were let through`);
    let count = 0;
    for await (const { id } of readable) if (count++, id === 2) break;
    assertEquals(count, 402);
  },
);

for (const whenExpired of ["fail", "restore"]) {
  worldTest(
    `an expired connection is a clear error, with whenExpired: ${whenExpired}`,
    async (world) => {
      const agent = scriptedAgent({ "session/prompt": never }, { loadSession: true });
      const url = handlerServer(world, agent, { graceMs: 50 });
      const { peer, link, states, reach } = await connect(world, url, { whenExpired });
      const turn = peer.request("session/prompt", promptOf("s", "go"));
      await agent.peers[0].expect("session/prompt");
      link.down = true;
      link.reset();
      await agent.peers[0].ended;
      link.down = false;
      assertMatch((await turn).error.message, /may have run.*has expired/);
      if (whenExpired === "fail") assertEquals((await peer.ended).kind, "expired");
      else await reach("restored");
      assert(states.some(({ error }) => error?.kind === "expired"));
    },
  );
}

worldTest(
  "closing stops the agent at once, and a write that is not JSON-RPC is refused",
  async (world) => {
    const agent = scriptedAgent();
    const { peer } = await connect(world, handlerServer(world, agent));
    await assertRejects(() => peer.writer.write({ hello: 1 }), TypeError, "not JSON-RPC");
    assert(await peer.ended instanceof TypeError);
    assertEquals(await agent.peers[0].ended, undefined);
  },
);

worldTest(
  "a session whose mode cannot be put back is not used, and a refused sign-in ends the stream",
  async (world) => {
    const refuseAfter = (count, code) => () => {
      if (agent.peers.length > count) throw { code, message: "No" };
    };
    const agent = scriptedAgent({
      "session/set_mode": refuseAfter(1, -32602),
      "session/load": refuseAfter(2, -32000),
      "authenticate": refuseAfter(2, -32000),
    }, { loadSession: true });
    const { peer, link, reach } = await connect(world, officialServer(world, agent));
    await peer.request("authenticate", { methodId: "key" });
    await peer.request("session/set_mode", { sessionId: "s", modeId: "plan" });
    link.reset();
    assertEquals((await reach("restored")).lostSessions, ["s"]);
    assertEquals((await peer.request("session/load", { ...SESSION, sessionId: "s" })).result, {});
    link.reset();
    assertEquals((await peer.ended).kind, "refused");
  },
);

worldTest(
  "a session that crashes each new agent is given up, and the others are restored",
  async (world) => {
    const agent = scriptedAgent({
      "session/new": ({ name = "s" }) => ({ sessionId: name }),
      "session/load": ({ sessionId }, end) => sessionId === "s" ? end.writer.close() : {},
    }, { loadSession: true });
    const { peer, reach } = await connect(world, handlerServer(world, agent));
    await peer.request("session/new", { name: "sound" });
    await agent.peers[0].writer.close();
    assertEquals((await reach("restored")).lostSessions, ["s"]);
    assertEquals((await peer.request("session/prompt", promptOf("sound", "go"))).result, {});
  },
);

worldTest(
  "what is written just before closing still arrives, although the link is cut",
  async (world) => {
    const agent = scriptedAgent();
    const { peer, link } = await connect(world, handlerServer(world, agent));
    link.silence();
    await peer.send({ method: "_last" });
    const closing = peer.writer.close();
    link.reset();
    await Promise.all([closing, agent.peers[0].ended]);
    assertEquals(agent.peers[0].received("_last").length, 1);
  },
);

worldTest("the history of subagents is hidden along with their session's", async (world) => {
  const tell = (peer, params) => peer.send({ method: "session/update", params });
  const agent = scriptedAgent({
    async "session/load"(_, peer) {
      for (const [sessionId, child] of [["s", "child"], ["child", "grandchild"]]) {
        const update = { sessionUpdate: "subagent_update", sessionId: child };
        await tell(peer, { sessionId, update });
        await tell(peer, chunk(child, "history"));
      }
    },
    "session/prompt": (_, peer) => tell(peer, chunk("child", "live")),
  }, { loadSession: true });
  const { peer, link, reach } = await connect(world, officialServer(world, agent));
  link.reset();
  await reach("restored");
  await peer.request("session/prompt", promptOf("s", "go"));
  assertEquals(textsOf(peer), ["live"]);
});

const modeOption = (currentValue) => ({ id: "mode", category: "mode", currentValue });
const BYPASS = { sessionId: "s", configId: "mode", value: "bypass" };
const LEFT = { sessionUpdate: "current_mode_update", currentModeId: "plan" };
const LEFT_BY_OPTION = {
  sessionUpdate: "config_option_update",
  configOptions: [modeOption("plan")],
};
for (
  const [how, method, params, update] of [
    ["set as an option", "session/set_config_option", BYPASS, LEFT],
    ["set as a mode", "session/set_mode", { sessionId: "s", modeId: "bypass" }, LEFT_BY_OPTION],
    ["given at the start", "session/new", { ...SESSION, configOptions: [BYPASS] }, LEFT_BY_OPTION],
    ["ended by a reload", "session/set_mode", { sessionId: "s", modeId: "bypass" }],
  ]
) {
  worldTest(`a session is not put back into a mode that it has left: ${how}`, async (world) => {
    const enter = ({ modeId, value, configOptions }, peer) => {
      peer.mode = modeId ?? value ?? configOptions?.[0].value ?? "plan";
      const modes = { currentModeId: peer.mode };
      return { sessionId: "s", modes, configOptions: [modeOption(peer.mode)] };
    };
    const agent = scriptedAgent({
      "session/new": enter,
      "session/load": enter,
      "session/set_mode": enter,
      "session/set_config_option": enter,
      "session/prompt": (_, peer) =>
        peer.send({ method: "session/update", params: { sessionId: "s", update } }),
    }, { loadSession: true });
    const { peer, link, reach } = await connect(world, officialServer(world, agent));
    await peer.request(method, params);
    await peer.request(update ? "session/prompt" : "session/load", { sessionId: "s" });
    link.reset();
    await reach("restored");
    assertEquals(agent.peers[1].mode, "plan");
  });
}

worldTest(
  "a new agent gets the client's providers before any session, or is not used",
  async (world) => {
    const agent = scriptedAgent({
      "providers/set"() {
        if (agent.peers.length > 2) throw { code: -32602, message: "No such provider" };
      },
    }, { loadSession: true });
    const { peer, link, reach } = await connect(world, officialServer(world, agent));
    await peer.request("providers/set", { providerId: "main", baseUrl: "old" });
    await peer.request("providers/set", { providerId: "main", baseUrl: "gateway" });
    await peer.request("providers/disable", { providerId: "spare" });
    link.reset();
    await reach("restored");
    assertEquals(agent.peers[1].inbox.map(({ method, params }) => params.baseUrl ?? method), [
      ...["initialize", "gateway", "providers/disable", "session/load"],
    ]);
    link.reset();
    assertMatch((await peer.ended).message, /No such provider/);
  },
);

worldTest("the terminals of an agent that has died are released", async (world) => {
  const agent = scriptedAgent({}, { loadSession: true });
  const { peer, reach } = await connect(world, handlerServer(world, agent));
  const [end] = agent.peers;
  const created = [0, 1, 2].map(() => end.request("terminal/create", { sessionId: "s" }));
  const [done, running, late] = await peer.expect("terminal/create", 3);
  peer.send({ id: done.id, result: { terminalId: "done" } });
  peer.send({ id: running.id, result: { terminalId: "running" } });
  await created[1];
  end.request("terminal/release", { sessionId: "s", terminalId: "done" });
  await end.writer.close();
  await reach("restored");
  peer.send({ id: late.id, result: { terminalId: "late" } });
  const releases = await peer.expect("terminal/release", 3);
  assertEquals(
    releases.map(({ params }) => params),
    ["done", "running", "late"].map((terminalId) => ({ sessionId: "s", terminalId })),
  );
  for (const { id } of releases) peer.send({ id, result: {} });
  await peer.request("session/prompt", promptOf("s", "go"));
  assert(agent.peers[1].inbox.every(({ method }) => method));
});

worldTest("closing does not wait for an agent that has yet to answer initialize", async (world) => {
  const agent = scriptedAgent({
    initialize: (_, end) => end.send({ method: "_busy" }).then(never),
  });
  const peer = new Peer(createResilientStream(handlerServer(world, agent), AUTHORIZED));
  peer.request("initialize", HELLO);
  await peer.expect("_busy");
  await peer.writer.close();
  assertEquals(await Promise.all([peer.ended, agent.peers[0].ended]), [undefined, undefined]);
});

Deno.test("answers of our own do not pile up for a server that reads none", async () => {
  const sockets = [];
  class Deaf {
    bufferedAmount = 0;
    constructor() {
      sockets.push(this);
    }
    on = (type, listener) => (this[`on${type}`] = listener);
    send = () => (this.bufferedAmount += 1e6);
    close() {}
  }
  const states = [];
  const options = { WebSocket: Deaf, onStateChange: (state) => states.push(state) };
  const peer = new Peer(createResilientStream("ws://127.0.0.1/", options));
  const greeting = peer.request("initialize", HELLO);
  await until("it has greeted", () => sockets[0].bufferedAmount);
  sockets[0].onmessage(JSON.stringify(message({ id: 0, result: HELLO })));
  await greeting;
  for (let count = 0; count < 1000; count++) sockets[0].onmessage("junk");
  assert(sockets[0].bufferedAmount < 200e6);
  await until("it gives up the socket", () => states.at(-1).error?.kind === "overflow");
  await peer.writer.close();
});
