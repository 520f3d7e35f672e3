/** `--watch`: reports changes to files and folders. */
import { dirname, relative } from "../path.ts";

/** What tools and the server itself write while it runs; watching these would restart it for ever. */
const BYPRODUCT = /(^|[\\/])(\.git|node_modules|__pycache__)([\\/]|$)|(\.log|\.sw[a-p]|~)$/;

/** Calls `onChange` until the returned function is called. Throws if a path cannot be watched. */
export function watchPaths(paths: readonly string[], onChange: () => void): () => void {
  using watchers = new DisposableStack();
  for (const path of paths.map((path) => Deno.realPathSync(path))) {
    const recursive = Deno.statSync(path).isDirectory;
    // Editors save by replacing the file, which would end a watch on the file itself.
    const watcher = watchers.use(Deno.watchFs(recursive ? path : dirname(path), { recursive }));
    const matters = (changed: string): boolean =>
      recursive ? !BYPRODUCT.test(relative(path, changed)) : changed === path;
    (async () => {
      for await (const event of watcher) {
        if (event.kind !== "access" && event.paths.some(matters)) onChange();
      }
    })().catch(() => {});
  }
  const kept = watchers.move();
  return () => kept.dispose();
}
