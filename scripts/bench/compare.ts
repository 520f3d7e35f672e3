/** Holdfast beside its peers. Routes take turns in each round, and each figure is a median of rounds. */
import { memoryOf } from "../../tests/support/world.ts";
import { figure, latencies, load, median, MIB, table } from "./measure.ts";
import type { Route } from "./stage.ts";

const ROUNDS = 5;
const STARTS_PER_ROUND = 3;
const COLUMNS = {
  start: "Start, ms",
  latency: "Call, ms",
  rate: "Calls/s",
  large: "8 MiB, ms",
  memory: "Memory, MiB",
  loaded: "After load, MiB",
};
type Figures = Record<keyof typeof COLUMNS, number>;

export interface Comparison {
  /** The server alone. Its start is taken off that of each route which has to start it. */
  readonly direct?: Route;
  readonly ours: Route[];
  readonly peers: Route[];
  /** Whether the 8 MiB travel both ways, and not only in the result. */
  readonly echo?: boolean;
}

async function sample(route: Route, echo: boolean): Promise<Figures> {
  const starts: number[] = [];
  for (let round = 0; round < STARTS_PER_ROUND; round++) {
    const began = performance.now();
    await using _ = await route.open().handshake();
    starts.push(performance.now() - began);
  }
  await using caller = await route.open().handshake();
  await caller.echo({});
  const memory = memoryOf(caller.pid);
  const latency = median(await latencies(caller));
  const { rate } = await load([caller], 32);
  const loaded = memoryOf(caller.pid);
  const large = await latencies(caller, { up: echo ? 8 * MIB : 0, down: 8 * MIB, ms: 0 }).then(
    median,
    () => Infinity,
  );
  return { start: median(starts), latency, rate, large, memory, loaded };
}

export async function compare({ direct, ours, peers, echo = false }: Comparison): Promise<string> {
  const routes = [...direct ? [direct] : [], ...peers, ...ours];
  const samples = new Map(routes.map((route) => [route, [] as Figures[]]));
  for (let round = 0; round < ROUNDS; round++) {
    for (const route of routes) samples.get(route)!.push(await sample(route, echo));
  }
  const figureOf = (route: Route, key: keyof Figures): number =>
    median(samples.get(route)!.map((each) => each[key]));
  const keys = (Object.keys(COLUMNS) as (keyof Figures)[]).filter((key) =>
    !Number.isNaN(figureOf(ours[0], key))
  );
  const cell = (route: Route, key: keyof Figures): string => {
    if (!ours.includes(route)) return figure(figureOf(route, key));
    const value = figureOf(route, key) -
      (key === "start" && direct && !route.warm ? figureOf(direct, key) : 0);
    const theirs = peers.map((peer) => figureOf(peer, key));
    const ratio = key === "rate" ? value / Math.max(...theirs) : Math.min(...theirs) / value;
    return figure(value) + (Number.isFinite(ratio) ? ` (${ratio.toFixed(1)}x)` : "");
  };
  return table(
    ["", ...keys.map((key) => COLUMNS[key])],
    routes.map((route) => [route.name, ...keys.map((key) => cell(route, key))]),
  );
}
