/**
 * Connections to remote MCP servers that give up cleanly, and do not drop once they are made.
 * Runs on Deno, Deno Deploy and Node.
 *
 * ```ts no-eval
 * import { connectOne } from "@holdfast/holdfast/mcp";
 *
 * const client = await connectOne({
 *   url: "https://mcp.example.com/mcp",
 *   signer: ({ method, url }) => ({ "x-signature": `${method} ${url}` }),
 * });
 * console.log(await client.listTools());
 * await client.close();
 * ```
 *
 * @module
 */
export {
  DEFAULT_MAX_CONNECT_ATTEMPTS,
  DEFAULT_RECONNECT_BACKOFF_MS,
  type TransportStrategy,
} from "./client/remote.ts";
export type { IMcpProxyConfig, IMcpRetryConfig } from "./config.ts";
export {
  type ClosableTransport,
  type ConnectableClient,
  connectMcpClientWithRetry,
  type IConnectMcpClientFactories,
} from "./connect_retry.ts";
export { connectOne, runMcpProxyFromProcess } from "./proxy.ts";
export { createSigningFetch, type SignableRequest, type Signer } from "./signing_fetch.ts";
