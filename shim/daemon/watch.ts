/** `--watch`: reports changes to files and folders. */
import { delay } from "@std/async/delay";
import { attempt } from "../files.ts";
import { dirname, relative } from "../path.ts";

/** What tools and the server itself write while it runs; watching these would restart it for ever. */
const BYPRODUCT = /(^|[\\/])(\.git|node_modules|__pycache__)([\\/]|$)|(\.log|\.sw[a-p]|~)$/;
const POLL_MS = 100;

/** Calls `onChange` until the returned function is called. Throws if a path cannot be watched. */
export function watchPaths(paths: readonly string[], onChange: () => void): () => void {
  const ended = new AbortController();
  try {
    for (const path of paths) watch(Deno.realPathSync(path), onChange, ended.signal);
  } catch (error) {
    ended.abort();
    throw error;
  }
  return () => ended.abort();
}

function watch(path: string, onChange: () => void, signal: AbortSignal): void {
  const recursive = Deno.statSync(path).isDirectory;
  // Editors save by replacing the file, which would end a watch on the file itself.
  const folder = recursive ? path : dirname(path);
  const watcher = Deno.watchFs(folder, { recursive });
  const close = (): void => attempt(() => watcher.close());
  const matters = (changed: string): boolean =>
    recursive ? !BYPRODUCT.test(relative(path, changed)) : changed === path;
  signal.addEventListener("abort", close);
  (async () => {
    for await (const { kind, paths } of watcher) {
      if (kind !== "access" && paths.some(matters)) onChange();
      if ((kind === "remove" || kind === "rename") && paths.includes(folder)) break;
    }
    // A clean build deletes the folder, and the watch with it.
    signal.removeEventListener("abort", close);
    do await delay(POLL_MS, { signal }); while (
      !attempt(() => (watch(path, onChange, signal), true))
    );
    onChange();
  })().catch(() => {});
}
