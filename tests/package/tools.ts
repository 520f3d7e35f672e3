import { assertEquals } from "@std/assert";
import { TOKEN } from "../acp/peers.ts";
import { until } from "../support/until.ts";

/** Runs a program in this process's own environment, with `env` added. Returns its stdout. */
export async function succeed([command, ...args], { cwd, env } = {}) {
  const { code, stdout, stderr } = await new Deno.Command(command, { args, cwd, env }).output();
  const [out, err] = [stdout, stderr].map((bytes) => new TextDecoder().decode(bytes));
  assertEquals(code, 0, `${[command, ...args].join(" ")}\n${out}${err}`);
  return out.trim();
}

/** Waits until a process of `holdfast serve` listens, and returns its URL. */
export function urlOf(server) {
  return until("it listens", () => {
    assertEquals(server.child.exitCode, null, `holdfast serve did not start: ${server.stderr}`);
    return /Listening on (\S+)\n/.exec(server.stderr)?.[1];
  });
}

/** The URL of the fixture server behind `holdfast serve`. */
export function remoteFixture(world) {
  const env = { HOLDFAST_TOKEN: TOKEN };
  return urlOf(world.start(["serve", "--", ...world.fixture()], { env }));
}
