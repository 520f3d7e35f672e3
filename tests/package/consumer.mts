/** A Node program that uses the installed package. It is type-checked, and then run. */
import { connectOne, MemoryAcpCookieStore } from "@holdfast/holdfast";
import * as acp from "@holdfast/holdfast/acp";
import { DEFAULT_MAX_CONNECT_ATTEMPTS } from "@holdfast/holdfast/mcp";
import process from "node:process";
import { WebSocket } from "ws";
import { turn } from "./turn.js";

const [mcpUrl, acpUrl, token] = process.argv.slice(2);
const headers = { authorization: `Bearer ${token}` };

const client = await connectOne({ url: mcpUrl, headers });
const { content } = await client.callTool({ name: "echo", arguments: { value: "hello" } });
await client.close();

const options: acp.ResilientStreamOptions = { headers, WebSocket };
console.log(JSON.stringify({
  content,
  turn: await turn(acp, acpUrl, options),
  attempts: DEFAULT_MAX_CONNECT_ATTEMPTS,
  oneCopy: MemoryAcpCookieStore === acp.MemoryAcpCookieStore,
}));

export function misuse(): void {
  // @ts-expect-error: the options have types.
  acp.createResilientStream("ws://localhost", { heartbeatMs: "often" });
  // @ts-expect-error: so has the official client.
  client.noSuchMethod();
}
