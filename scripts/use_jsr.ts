/** Points the import map at the standard library on JSR, for a release: `deno task use-jsr`. */
import { join } from "@std/path";
import { ROOT } from "./build.ts";

/** The text of `deno.json`, with each `@std/` name mapped to that same name on JSR. */
export function withJsr(manifest: string): string {
  return manifest.replace(/"(@std\/[\w-]+)([\w/-]*)": "npm:[^"]*"/g, '"$1$2": "jsr:$1@^1$2"');
}

if (import.meta.main) {
  const path = join(ROOT, "deno.json");
  await Deno.writeTextFile(path, withJsr(await Deno.readTextFile(path)));
}
