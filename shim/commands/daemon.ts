import { Pool } from "../daemon/pool.ts";
import { HOLDFAST } from "../program.ts";
import { runDaemon } from "../run_daemon.ts";

export function run(): Promise<never> {
  return runDaemon({ version: HOLDFAST.version, service: (context) => new Pool(context, {}) });
}
