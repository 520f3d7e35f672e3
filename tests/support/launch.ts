import { HOLDFAST } from "./world.ts";

/** Puts `prefix` in front of every command that `world` spawns or runs from now on. */
export function launchWith(world, prefix) {
  for (const method of ["spawn", "run"]) {
    const launch = world[method].bind(world);
    world[method] = (args, { command = HOLDFAST, ...options } = {}) =>
      launch(args, { ...options, command: [...prefix, ...command] });
  }
}
