/** Holds a fresh bundle to the official conformance suite: `deno task conformance [server|client]`. */
import { parseFlags, UsageError } from "../../shim/commands/flags.ts";
import { build, deno } from "../build.ts";
import { clientConformance } from "./client.ts";
import type { Tally } from "./runner.ts";
import { serverConformance } from "./server.ts";

const MODES = new Map<string, (holdfast: string[]) => Promise<Tally[]>>([
  ["server", serverConformance],
  ["client", clientConformance],
]);

const { operands: [only] } = parseFlags(Deno.args, {}, 1);
if (only && !MODES.has(only)) throw new UsageError(`Name one of: ${[...MODES.keys()].join(", ")}`);

const scratch = await Deno.makeTempDir({ prefix: "holdfast-conformance-" });
const tallies: Tally[] = [];
try {
  // Otherwise the first scenario would spend its time limit on downloads.
  await deno("install", "--quiet");
  Deno.env.set("HOLDFAST_HOME", scratch);
  const holdfast = [Deno.execPath(), "run", "-A", "--no-config", "--no-lock", await build(scratch)];
  for (const [mode, run] of MODES) if (!only || mode === only) tallies.push(...await run(holdfast));
} finally {
  await Deno.remove(scratch, { recursive: true });
}

for (const { mode, revision, excused, problems } of tallies) {
  for (const line of excused) console.log(`Expected failure, ${mode} ${revision}, ${line}`);
  for (const line of problems) console.log(`FAILED, ${mode} ${revision}, ${line}`);
}
const counts = tallies.map(({ mode, revision, passed, required }) =>
  `${mode} ${revision} ${passed}/${required}`
);
const unexpected = tallies.flatMap(({ problems }) => problems).length;
console.log(`Conformance: ${counts.join(", ")}; ${unexpected} unexpected`);
Deno.exitCode = unexpected ? 1 : 0;
