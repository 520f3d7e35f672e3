/**
 * A Deno Deploy app. It takes a question, asks a remote MCP tool about it, gives both to a remote
 * ACP agent, and streams the agent's answer.
 *
 *     deno serve --allow-net --allow-env examples/edge/main.ts
 *     curl -H "Authorization: Bearer $ACCESS_TOKEN" -d "What changed?" http://localhost:8000
 *
 * It reads ACCESS_TOKEN, MCP_URL, MCP_TOKEN, MCP_TOOL, ACP_URL and ACP_TOKEN.
 */
import { client } from "@agentclientprotocol/sdk";
import { connectOne, createResilientStream } from "@holdfast/holdfast";
import { timingSafeEqual } from "@std/crypto/timing-safe-equal";

function setting(name: string): string {
  const value = Deno.env.get(name);
  if (!value) throw new Error(`Set the variable ${name}`);
  return value;
}

function bearer(name: string): Record<string, string> {
  return { authorization: `Bearer ${setting(name)}` };
}

function isAllowed(request: Request): boolean {
  const [given, wanted] = [
    request.headers.get("authorization"),
    bearer("ACCESS_TOKEN").authorization,
  ]
    .map((text) => new TextEncoder().encode(text ?? ""));
  return given.length === wanted.length && timingSafeEqual(given, wanted);
}

async function lookUp(query: string, signal: AbortSignal): Promise<string> {
  const tools = await connectOne({ url: setting("MCP_URL"), headers: bearer("MCP_TOKEN"), signal });
  try {
    const call = { name: setting("MCP_TOOL"), arguments: { query } };
    return JSON.stringify((await tools.callTool(call, undefined, { signal })).content);
  } finally {
    await tools.close();
  }
}

/** If the socket drops during the turn, the stream reconnects and no word is lost. */
function ask(prompt: string[], say: (text: string) => void, signal: AbortSignal): Promise<void> {
  const stream = createResilientStream(setting("ACP_URL"), {
    headers: bearer("ACP_TOKEN"),
    signal,
  });
  return client({ name: "edge" })
    // Nobody is here to approve anything.
    .onRequest("session/request_permission", () => ({ outcome: { outcome: "cancelled" } }))
    .connectWith(stream, async (agent) => {
      await agent.request("initialize", { protocolVersion: 1, clientCapabilities: {} });
      using session = await agent.buildSession("/").start();
      // Its end, or its failure, comes as the last update.
      session.prompt(prompt.map((text) => ({ type: "text", text }))).catch(() => {});
      for (let next; (next = await session.nextUpdate()).kind !== "stop";) {
        const { update } = next;
        if (update.sessionUpdate === "agent_message_chunk" && update.content.type === "text") {
          say(update.content.text);
        }
      }
    });
}

export default {
  async fetch(request: Request): Promise<Response> {
    if (!isAllowed(request)) return new Response("A valid token is required\n", { status: 401 });
    if (request.method !== "POST") return new Response("POST a question\n", { status: 405 });
    const question = await request.text();
    const facts = await lookUp(question, AbortSignal.timeout(60_000));
    const readerLeft = new AbortController();
    const answer = new ReadableStream<string>({
      start: (out) =>
        void ask([question, facts], (text) => out.enqueue(text), readerLeft.signal)
          .then(() => out.close()).catch((error) => out.error(error)),
      cancel: () => readerLeft.abort(),
    });
    return new Response(answer.pipeThrough(new TextEncoderStream()), {
      headers: { "content-type": "text/plain; charset=utf-8" },
    });
  },
} satisfies Deno.ServeDefaultExport;
