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

/** The URL of the fixture server behind `holdfast serve`. */
export async function remoteFixture(world) {
  const server = world.spawn(["serve", "--", ...world.fixture()], {
    env: { HOLDFAST_TOKEN: TOKEN },
  });
  return (await until("it listens", () => /Listening on (\S+)\n/.exec(server.stderr)))[1];
}
