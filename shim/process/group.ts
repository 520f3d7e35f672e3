/** Ends a process and all that it started. Each is started as the leader of its own group. */
import { delay } from "@std/async/delay";
import { attempt } from "../files.ts";

const GRACE_MS = 2000;
const POLL_MS = 20;

/**
 * Ends the tree of a process whose stdin has been closed: a wait, SIGTERM, a wait, SIGKILL.
 * What the leader leaves behind when it exits has nobody to stop it, and is not waited for.
 */
export async function endTree(pid: number): Promise<void> {
  await vanishes(pid);
  if (Deno.build.os === "windows") return exists(pid) ? killTree(pid) : undefined;
  if (!signal(-pid, "SIGTERM") || await vanishes(-pid)) return;
  await killTree(pid);
}

export async function killTree(pid: number): Promise<void> {
  if (Deno.build.os !== "windows") return void signal(-pid, "SIGKILL");
  const args = ["/PID", String(pid), "/T", "/F"];
  await new Deno.Command("taskkill", { args, stdout: "null", stderr: "null" }).output().catch(
    () => {},
  );
}

async function vanishes(target: number): Promise<boolean> {
  for (let waited = 0; waited < GRACE_MS; waited += POLL_MS) {
    if (!exists(target)) return true;
    await delay(POLL_MS);
  }
  return false;
}

function exists(target: number): boolean {
  return signal(target, 0);
}

function signal(target: number, name: Deno.Signal | 0): boolean {
  return attempt(() => (Deno.kill(target, name), true)) ?? false;
}
