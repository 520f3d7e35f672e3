/** Client mode: each scenario's server is reached through `holdfast <url>`. */
import { join } from "@std/path";
import { ROOT } from "../build.ts";
import { requiredScenarios, REVISIONS, type Suite, type Tally, tally } from "./runner.ts";

/** Left to itself the CLI starts every scenario at once, and one of them measures time. */
const WORKERS = Math.min(4, navigator.hardwareConcurrency);
const RUN = [Deno.execPath(), "run", "-A", "-q", "--config", join(ROOT, "deno.json")];

export async function clientConformance(holdfast: string[]): Promise<Tally[]> {
  const scratch = await Deno.makeTempDir({ prefix: "holdfast-conformance-" });
  const env = {
    HOLDFAST_HOME: scratch,
    HOLDFAST_COMMAND: JSON.stringify(holdfast),
    BROWSER: [...RUN, join(ROOT, "tests/support/browser.ts")].join(" "),
    NO_COLOR: "1",
  };
  const command = [...RUN, join(ROOT, "scripts/conformance/client_fixture.ts")].join(" ");
  try {
    const tallies: Tally[] = [];
    for (const revision of REVISIONS) {
      const suite: Suite = { mode: "client", revision, args: ["--command", command], env };
      tallies.push(await runScenarios(suite, join(scratch, revision)));
    }
    return tallies;
  } finally {
    await run([...holdfast, "stop"], env);
    await Deno.remove(scratch, { recursive: true });
  }
}

async function runScenarios(suite: Suite, results: string): Promise<Tally> {
  const cli = [...RUN, join(ROOT, "scripts/conformance/client_cli.ts"), "client", ...suite.args];
  const waiting = await requiredScenarios(suite);
  /** The checks alone do not show a client that ended in an error. */
  const failed: string[] = [];
  await Promise.all(Array.from({ length: WORKERS }, async () => {
    for (let scenario; (scenario = waiting.shift());) {
      const flags = ["--scenario", scenario, "--spec-version", suite.revision, "-o", results];
      const { success, stderr } = await run([...cli, ...flags], suite.env);
      if (!success) failed.push(`${scenario}: ${new TextDecoder().decode(stderr).slice(-1500)}`);
    }
  }));
  const counts = await tally(suite, results);
  const nameOf = (line: string): string => line.split(":")[0];
  const known = [...counts.problems, ...counts.excused].map(nameOf);
  const unseen = failed.filter((line) => !known.includes(nameOf(line)));
  return {
    ...counts,
    passed: counts.passed - unseen.length,
    problems: [...counts.problems, ...unseen],
  };
}

function run(
  [program, ...args]: string[],
  env?: Record<string, string>,
): Promise<Deno.CommandOutput> {
  return new Deno.Command(program, { args, env }).output();
}
