/**
 * ACP over WebSocket: a stream for the official SDK, one that outlasts its socket, and a server that
 * keeps an agent's turn alive meanwhile. Runs on Deno, Deno Deploy, Node and in browsers.
 *
 * @module
 */
export { type AcpCookieStore, MemoryAcpCookieStore } from "./cookie_store.ts";
export type { DialOptions } from "./dialer.ts";
export { AcpConnectionError, type AcpErrorDetails, type AcpErrorKind } from "./error.ts";
export { type AcpHandler, type AcpHandlerOptions, createAcpHandler } from "./handler.ts";
export type { StreamOptions } from "./message_stream.ts";
export type { ReconnectOptions } from "./resilient_connection.ts";
export { createResilientStream, type ResilientStreamOptions } from "./resilient_stream.ts";
export type { AcpServerOptions } from "./server.ts";
export type { ConnectionState } from "./state.ts";
export { tokenProtocols } from "./token.ts";
export type * from "./types.ts";
export { createWebSocketStream, type WebSocketStreamOptions } from "./web_socket_stream.ts";
