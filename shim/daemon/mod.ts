export { onTermination } from "../process/termination.ts";
export { captureOutput } from "./capture_output.ts";
export { Daemon } from "./daemon.ts";
export { Log } from "./log.ts";
