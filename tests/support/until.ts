import { delay } from "@std/async/delay";

/** Only ends a test that would otherwise hang; no test measures time. */
export const PATIENCE_MS = 40_000;

/** Polls until `probe` gives something truthy, and returns that. */
export async function until(what, probe) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await delay(10)) {
    const value = await probe();
    if (value) return value;
  }
  throw new Error(`Gave up waiting until ${what}`);
}
