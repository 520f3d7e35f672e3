/** Runs the official conformance CLI, and counts what it found. */
import { join } from "@std/path";
import manifest from "../../deno.json" with { type: "json" };
import { attempt, namesIn } from "../../shim/files.ts";
import { ROOT } from "../build.ts";

export const CLI: string = manifest.imports["@modelcontextprotocol/conformance"];
/** The last revision of each era. */
export const REVISIONS = ["2025-11-25", "2026-07-28"] as const;

export interface Suite {
  readonly mode: "server" | "client";
  readonly revision: string;
  /** What the CLI tests: `--url URL` or `--command COMMAND`, with any further flags. */
  readonly args: readonly string[];
  readonly env?: Record<string, string>;
  /** Scenarios that the revision does not score, and that must pass here all the same. */
  readonly extras?: readonly string[];
  /** Required scenarios that a transparent proxy cannot pass, each with the reason. */
  readonly expectedFailures?: Readonly<Record<string, string>>;
}

export interface Tally {
  readonly mode: Suite["mode"];
  readonly revision: string;
  readonly required: number;
  readonly passed: number;
  /** One line for each scenario that did not end as expected. Any of them fails the run. */
  readonly problems: string[];
  /** One line for each expected failure. */
  readonly excused: string[];
}

interface Check {
  readonly id: string;
  readonly status: string;
  readonly errorMessage?: string;
}

/** Runs every scenario of a revision. In client mode the CLI starts them all at once. */
export async function runSuite(suite: Suite): Promise<Tally> {
  const { mode, revision, args, env } = suite;
  const results = await Deno.makeTempDir({ prefix: "holdfast-conformance-" });
  try {
    await runCli([mode, ...args, "--requirements", revision, "--output-dir", results], env);
    return await tally(suite, results);
  } finally {
    await Deno.remove(results, { recursive: true });
  }
}

/** Returns its stdout. Its exit code is of no use, since it knows nothing of our expectations. */
export async function runCli(args: string[], env?: Record<string, string>): Promise<string> {
  const { stdout } = await new Deno.Command(Deno.execPath(), {
    args: ["run", "-A", "-q", "--config", join(ROOT, "deno.json"), CLI, ...args],
    env: { NO_COLOR: "1", ...env },
  }).output();
  return new TextDecoder().decode(stdout);
}

export async function requiredScenarios({ mode, revision }: Suite): Promise<string[]> {
  const sections = (await runCli(["list", "--requirements", revision])).split("\n\n");
  const section = sections.find((text) => text.toLowerCase().startsWith(`${mode} scenarios`));
  if (!section) throw new Error(`${CLI} lists no ${mode} scenarios for ${revision}`);
  return [...section.matchAll(/^ +- (\S+)/gm)].map(([, name]) => name);
}

/** Counts the results that the CLI has left in the folder given as its `--output-dir`. */
export async function tally(suite: Suite, results: string): Promise<Tally> {
  const { mode, revision, extras = [], expectedFailures = {} } = suite;
  const required = await requiredScenarios(suite);
  const problems: string[] = [];
  const excused: string[] = [];
  let passed = 0;
  for (const scenario of [...required, ...extras]) {
    const failure = failureOf(
      checksOf(mode === "server" ? `server-${scenario}` : scenario, results),
    );
    const reason = expectedFailures[scenario];
    if (!failure && required.includes(scenario)) passed++;
    if (failure && reason) excused.push(`${scenario}: ${reason}`);
    else if (failure || reason) problems.push(`${scenario}: ${failure ?? "no longer fails"}`);
  }
  return { mode, revision, required: required.length, passed, problems, excused };
}

/** Each scenario's folder is its name, which may hold a slash, and then the time. */
function checksOf(name: string, results: string): Check[] {
  const parent = join(results, name, "..");
  const folder = namesIn(parent).find((entry) =>
    entry.replace(/-\d{4}-\d\d-\d\dT[\d-]+Z$/, "") === name.split("/").at(-1)
  );
  return attempt(() => JSON.parse(Deno.readTextFileSync(join(parent, folder!, "checks.json")))) ??
    [];
}

function failureOf(checks: Check[]): string | undefined {
  const failed = checks.filter(({ status }) => status === "FAILURE" || status === "WARNING");
  if (failed.length) return failed.map((check) => `${check.id} (${check.errorMessage})`).join("; ");
  if (!checks.some(({ status }) => status === "SUCCESS")) return "no check ran";
}
