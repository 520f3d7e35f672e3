import { resolve } from "../path.ts";
import type { LaunchSpec } from "../link/calls.ts";
import { UsageError } from "./flags.ts";

/** The command after `--`, to be run as this process would run it. */
export function launchSpec([command, ...args]: readonly string[], cwd = "."): LaunchSpec {
  if (!command) throw new UsageError('Give the command to run after "--". See --help.');
  const umask = Deno.build.os === "windows" ? undefined : Deno.umask();
  return { command, args, cwd: resolve(cwd), env: Deno.env.toObject(), umask };
}
