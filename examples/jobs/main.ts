/** A server whose jobs outlive its clients. Give this file to an editor as a stdio MCP server. */
import { isDaemonRun, runDaemon, runShim } from "@holdfast/holdfast/shim";

if (isDaemonRun()) {
  // Imported here, so that the shim does not load the SDKs.
  const { createHandler, createServer } = await import("./server.ts");
  await runDaemon({ createServer, createHandler });
} else await runShim({ bundlePath: import.meta.url });
