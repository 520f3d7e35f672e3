/** The benchmark's server inside a daemon, on the official SDKs. */
import { isDaemonRun, runDaemon, runShim } from "../../shim/mod.ts";

if (isDaemonRun()) await runDaemon(await import("./app_server.ts"));
else await runShim({ bundlePath: import.meta.url });
