/**
 * A disposable stdio shim, and the daemon that it starts, for authors of MCP servers. Deno only.
 *
 * @module
 */
export { isDaemonRun, runDaemon, type RunDaemonOptions } from "./run_daemon.ts";
export { runShim, type RunShimOptions } from "./run_shim.ts";
