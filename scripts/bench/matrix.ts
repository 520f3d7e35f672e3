/** Every interface by era, message size, direction and number of clients. */
import { figure, flood, KIB, latencies, load, median, MIB, quantile, table } from "./measure.ts";
import type { Caller } from "./caller.ts";
import type { Route } from "./stage.ts";

const SHAPES = {
  "100 B": {},
  "64 KiB up": { up: 64 * KIB },
  "64 KiB down": { down: 64 * KIB },
  "8 MiB up": { up: 8 * MIB },
  "8 MiB down": { down: 8 * MIB },
  "80 MiB down": { down: 80 * MIB, ms: 4000 },
};

const spread = (times: number[]): string =>
  times.length < 100
    ? figure(median(times))
    : `${figure(median(times))} / ${figure(quantile(times, 0.99))}`;

export async function sizes(routes: Route[]): Promise<string> {
  const rows: (string | number)[][] = [];
  for (const route of routes) {
    for (const modern of route.legacyOnly ? [false] : [false, true]) {
      await using caller = await route.open(modern).handshake();
      const row: (string | number)[] = [`${route.name}, ${modern ? "modern" : "legacy"}`];
      for (const shape of Object.values(SHAPES)) {
        row.push(spread(await latencies(caller, { ms: 600, ...shape })));
      }
      rows.push([...row, await flood(caller), await flood(caller, 200_000)]);
    }
  }
  return table(["ms, p50 / p99", ...Object.keys(SHAPES), "Notices/s, 20,000", "200,000"], rows);
}

/** Opens `count` callers a few at a time, as windows open. */
export async function crowd(
  route: Route,
  count: number,
): Promise<{ callers: Caller[] } & AsyncDisposable> {
  const callers: Caller[] = [];
  while (callers.length < count) {
    const batch = Array.from(
      { length: Math.min(5, count - callers.length) },
      () => route.open().handshake(),
    );
    callers.push(...await Promise.all(batch));
  }
  return {
    callers,
    [Symbol.asyncDispose]: async () =>
      void await Promise.all(callers.map((caller) => caller[Symbol.asyncDispose]())),
  };
}

export async function clients(routes: Route[], counts = [1, 10, 100]): Promise<string> {
  const rows: string[][] = [];
  for (const route of routes) {
    const row = [route.name];
    for (const count of counts) {
      await using all = await crowd(route, count);
      await load(all.callers, 1, 500);
      const { rate, times } = await load(all.callers, 1);
      row.push(`${figure(rate)} (${spread(times)})`);
    }
    rows.push(row);
  }
  return table([
    "Calls/s (ms, p50 / p99)",
    ...counts.map((count) => `${count} client${count > 1 ? "s" : ""}`),
  ], rows);
}
