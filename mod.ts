/**
 * Connections for AI agents that do not drop: ACP over WebSocket, and clients of remote MCP servers.
 * All that is here runs on Deno, Deno Deploy, Node and in browsers.
 *
 * ```ts no-eval
 * import { connectOne, createResilientStream } from "@holdfast/holdfast";
 *
 * const tools = await connectOne({ url: "https://mcp.example.com/mcp" });
 * const agent = createResilientStream("wss://agents.example.com/acp");
 * ```
 *
 * @module
 */
export * from "./acp/mod.ts";
export * from "./mcp/mod.ts";
