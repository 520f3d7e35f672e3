/** `deno task bench [section...]` prints the tables of `docs/performance.md`. Linux only. */
import { deno } from "../build.ts";
import { benchAcp } from "./acp.ts";
import { compare } from "./compare.ts";
import { daemonKill, sharedScale, tenWindows } from "./footprint.ts";
import { clients, sizes } from "./matrix.ts";
import { benchNpm } from "./npm.ts";
import { type Route, Stage } from "./stage.ts";

async function appRoute(stage: Stage): Promise<Route> {
  await deno(
    "bundle",
    "--code-splitting",
    "--minify",
    "--outdir",
    stage.world.path("app"),
    "scripts/bench/app.ts",
  );
  return {
    ...stage.stdio("runShim and runDaemon", stage.launcher(stage.world.path("app", "app.js"))),
    warm: true,
  };
}

function remoteRoute(stage: Stage, url: string): Route {
  const sse = url.endsWith("/sse");
  const command = [...stage.holdfast, url, "--transport", sse ? "sse-only" : "http-only"];
  return { ...stage.stdio(`holdfast <url>, ${sse ? "SSE" : "HTTP"}`, command), legacyOnly: sse };
}

async function compareRemote(stage: Stage, path: string): Promise<string> {
  const url = await stage.remote() + path;
  return compare({ ours: [remoteRoute(stage, url)], peers: stage.bridges(url), echo: true });
}

async function everyRoute(stage: Stage): Promise<Route[]> {
  const remote = await stage.remote();
  return [
    stage.stdio("direct", stage.server),
    ...[[], ["--lazy"], ["--share"]].map((flags) => stage.hosted(...flags)),
    ...["/mcp", "/sse"].map((path) => remoteRoute(stage, remote + path)),
    stage.http("holdfast serve", `${await stage.serve()}/mcp`),
    await appRoute(stage),
  ];
}

const SECTIONS: Record<string, (stage: Stage) => Promise<string>> = {
  local: async (stage) =>
    compare({
      direct: stage.stdio("direct", stage.server),
      peers: stage.bridges(`${await stage.mcpProxy()}/mcp`),
      ours: [stage.hosted(), { ...stage.hosted("--lazy"), warm: true }, {
        ...stage.hosted("--share"),
        warm: true,
      }, await appRoute(stage)],
    }),
  remote: (stage) => compareRemote(stage, "/mcp"),
  sse: (stage) => compareRemote(stage, "/sse"),
  serve: async (stage) =>
    compare({
      peers: [stage.http("mcp-proxy", `${await stage.mcpProxy()}/mcp`)],
      ours: [stage.http("holdfast serve", `${await stage.serve()}/mcp`)],
    }),
  acp: (stage) => benchAcp(stage.holdfast),
  npm: benchNpm,
  recovery: daemonKill,
  windows: tenWindows,
  scale: sharedScale,
  sizes: async (stage) => sizes(await everyRoute(stage)),
  clients: async (stage) => clients(await everyRoute(stage)),
};

const unknown = Deno.args.find((name) => !Object.hasOwn(SECTIONS, name));
if (unknown) {
  throw new Error(`No section "${unknown}"; there are: ${Object.keys(SECTIONS).join(", ")}`);
}
for (const name of Deno.args.length ? Deno.args : Object.keys(SECTIONS)) {
  await using stage = await Stage.prepare();
  console.log(`## ${name}\n\n${await SECTIONS[name](stage)}\n`);
}
