/**
 * Runs the tests against a fresh bundle, or against the executable that `HOLDFAST_TEST_BIN` names.
 * Arguments go to `deno test`.
 */
import { build, deno, ROOT } from "./build.ts";

const scratch = await Deno.makeTempDir({ prefix: "holdfast-build-" });
try {
  // Tests give their processes a bare environment, so every package must be in the cache by then.
  await deno("install", "--quiet");
  const { code } = await new Deno.Command(Deno.execPath(), {
    args: ["test", "-A", "--no-check", "--parallel", ...Deno.args],
    cwd: ROOT,
    env: { HOLDFAST_TEST_BIN: Deno.env.get("HOLDFAST_TEST_BIN") ?? await build(scratch) },
  }).spawn().status;
  Deno.exitCode = code;
} finally {
  await Deno.remove(scratch, { recursive: true });
}
