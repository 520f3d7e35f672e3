import type { TransportStrategy } from "./client/remote.ts";
import type { Signer } from "./signing_fetch.ts";

/** How often to try to connect, and for how long. */
export interface IMcpRetryConfig {
  /** Attempts to connect, including the first. Defaults to 3. */
  maxConnectAttempts?: number;
  /** The first pause between attempts, in milliseconds. It doubles, up to 8 s. Defaults to 1000. */
  reconnectBackoffMs?: number;
  /** The time that one attempt may take, in milliseconds. Defaults to 30,000. */
  connectTimeoutMs?: number;
  /** Gives up connecting, and closes the attempt under way. */
  signal?: AbortSignal;
}

/** A remote MCP server, and how to reach it. */
export interface IMcpProxyConfig extends IMcpRetryConfig {
  /** The server's endpoint. Only `connectMcpClientWithRetry` does without. */
  url?: string | URL;
  /** Sent with every request to the origin of `url`. */
  headers?: HeadersInit;
  /** Signs every request to the origin of `url`. */
  signer?: Signer;
  /** Defaults to `"http-first"`. */
  transport?: TransportStrategy;
  /** Allows plain HTTP to an address that is not a loopback one. */
  allowHttp?: boolean;
  /** Defaults to the global `fetch`. */
  fetch?: typeof fetch;
  /** What `connectOne` tells the server about its client. */
  clientInfo?: { name: string; version: string };
}

/** Throws a `RangeError` for a number that makes no sense. */
export function checkRetryConfig(config: IMcpRetryConfig): void {
  const { maxConnectAttempts: attempts = 1, reconnectBackoffMs = 0, connectTimeoutMs = 1 } = config;
  if (!Number.isInteger(attempts) || attempts < 1) {
    throw new RangeError(`maxConnectAttempts must be a whole number from 1, not ${attempts}`);
  }
  if (!(reconnectBackoffMs >= 0)) {
    throw new RangeError(`reconnectBackoffMs must be 0 or more, not ${reconnectBackoffMs}`);
  }
  if (!(connectTimeoutMs > 0)) {
    throw new RangeError(`connectTimeoutMs must be above 0, not ${connectTimeoutMs}`);
  }
}
