/** Client mode: each scenario's server is reached through `holdfast <url>`. */
import { denoRun, type World } from "../../tests/support/world.ts";
import { requiredScenarios, REVISIONS, runCli, type Suite, type Tally, tally } from "./runner.ts";

/** Left to itself the CLI starts every scenario at once, and one of them measures time. */
const WORKERS = Math.min(4, navigator.hardwareConcurrency);
const FIXTURE = denoRun("scripts/conformance/client_fixture.ts").join(" ");
const BROWSER = denoRun("tests/support/browser.ts").join(" ");

export async function clientConformance(world: World, holdfast: string[]): Promise<Tally[]> {
  const env = { HOLDFAST_COMMAND: JSON.stringify(holdfast), BROWSER };
  const tallies: Tally[] = [];
  for (const revision of REVISIONS) {
    tallies.push(await runScenarios({ world, mode: "client", revision }, env));
  }
  return tallies;
}

async function runScenarios(suite: Suite, env: Record<string, string>): Promise<Tally> {
  const waiting = await requiredScenarios(suite);
  /** The checks alone do not show a client that ended in an error. */
  const failed: string[] = [];
  await Promise.all(Array.from({ length: WORKERS }, async () => {
    for (let scenario; (scenario = waiting.shift());) {
      const args = ["--command", FIXTURE, "--scenario", scenario, "--spec-version", suite.revision];
      const { code, stderr } = await runCli(suite, args, env);
      if (code !== 0) failed.push(`${scenario}: ${stderr.slice(-1500)}`);
    }
  }));
  const counts = await tally(suite);
  const nameOf = (line: string): string => line.split(":")[0];
  const known = counts.problems.map(nameOf);
  const unseen = failed.filter((line) => !known.includes(nameOf(line)));
  return {
    ...counts,
    passed: counts.passed - unseen.length,
    problems: [...counts.problems, ...unseen],
  };
}
