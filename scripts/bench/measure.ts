/** What is measured, the same way for every route. Times are in milliseconds. */
import type { Caller } from "./caller.ts";
import { filler, type Kind, rows } from "./echo.ts";

export const KIB = 1024;
export const MIB = 1024 * KIB;

export function quantile(values: readonly number[], fraction: number): number {
  return values.toSorted((a, b) =>
    a - b
  )[Math.min(values.length - 1, Math.floor(values.length * fraction))];
}

export const median = (values: readonly number[]): number => quantile(values, 0.5);

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** The bytes of a call's request and result, and how long to repeat it. */
export interface Shape {
  readonly up?: number;
  readonly down?: number;
  readonly kind?: Kind;
  readonly ms?: number;
}

/** Times calls one after another for about `ms`, after a fifth as long of warming up. */
export async function latencies(
  caller: Caller,
  { up = 0, down = 100, kind, ms = 1000 }: Shape = {},
): Promise<number[]> {
  const args = { padding: filler(up), size: down, kind };
  const { length } = kind === "rows" ? rows(down) : filler(down, kind);
  const once = async (): Promise<void> => {
    if ((await caller.echo(args)).length !== length) throw new Error("The result is not whole");
  };
  const times: number[] = [];
  for (const [least, span] of [[1, ms / 5], [3, ms]]) {
    times.length = 0;
    const end = performance.now() + span;
    while (times.length < least || performance.now() < end) times.push(await timed(once));
  }
  return times;
}

/** Keeps `inFlight` calls going on each caller, and checks that each gets its own answers. */
export async function load(
  callers: Caller[],
  inFlight: number,
  ms = 1500,
): Promise<{ rate: number; times: number[] }> {
  const times: number[] = [];
  const end = performance.now() + ms;
  let count = 0;
  const elapsed = await timed(() =>
    Promise.all(
      callers.flatMap((caller) => Array(inFlight).fill(caller)).map(async (caller: Caller) => {
        for (let began; (began = performance.now()) < end; times.push(performance.now() - began)) {
          const tag = `call ${count++}`;
          if (await caller.echo({ tag }) !== tag) throw new Error("An answer was misdelivered");
        }
      }),
    )
  );
  return { rate: count / elapsed * 1000, times };
}

/** Progress notifications a second, during one call. */
export async function flood(caller: Caller, notices = 20_000): Promise<number> {
  const before = caller.notices;
  const ms = await timed(() => caller.echo({ notices }, { progressToken: "flood" }));
  if (caller.notices - before < notices) throw new Error("Notifications were lost");
  return notices / ms * 1000;
}

export function figure(value: number): string {
  return Number.isFinite(value)
    ? Number(value.toPrecision(value < 1 ? 2 : 3)).toLocaleString("en", {
      maximumFractionDigits: 4,
    })
    : "fails";
}

export function table(heading: string[], rows: (string | number)[][]): string {
  const line = (cells: (string | number)[]): string =>
    `| ${cells.map((cell) => typeof cell === "number" ? figure(cell) : cell).join(" | ")} |`;
  return [line(heading), line(heading.map((_, column) => column ? "--:" : "--")), ...rows.map(line)]
    .join("\n");
}
