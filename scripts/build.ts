/** Bundles the command: `deno task build [--version V] [--out DIR]`. */
import { fromFileUrl, join, resolve, toFileUrl } from "@std/path";
import { canParse } from "@std/semver";
import manifest from "../deno.json" with { type: "json" };
import { parseFlags } from "../shim/commands/flags.ts";
import { namesIn } from "../shim/files.ts";

export const ROOT: string = fromFileUrl(new URL("..", import.meta.url));

/** Runs Deno in the project's root, and throws with its stderr if it fails. */
export async function deno(...args: string[]): Promise<string> {
  const { success, stdout, stderr } = await new Deno.Command(Deno.execPath(), { args, cwd: ROOT })
    .output();
  const decoder = new TextDecoder();
  if (!success) throw new Error(`deno ${args[0]} failed:\n${decoder.decode(stderr)}`);
  return decoder.decode(stdout);
}

/** Writes `holdfast.js` and its chunks into `out`, and returns its path. */
export async function build(
  out: string = join(ROOT, "dist"),
  version: string = manifest.version,
): Promise<string> {
  if (!canParse(version)) throw new Error(`--version must be a semantic version, not "${version}"`);
  const scratch = await Deno.makeTempDir();
  try {
    const stamp = join(scratch, "build.ts");
    await Deno.writeTextFile(
      stamp,
      `export const VERSION = ${JSON.stringify(version)}, BUNDLED = true;`,
    );
    const imports = {
      ...manifest.imports,
      [import.meta.resolve("../shim/build.ts")]: toFileUrl(stamp).href,
    };
    const map = join(scratch, "deno.json");
    await Deno.writeTextFile(map, JSON.stringify({ imports, lock: false }));
    await Deno.copyFile(join(ROOT, "deno.lock"), join(scratch, "deno.lock"));
    const bundled = join(scratch, "out");
    const lock = `--lock=${join(scratch, "deno.lock")}`;
    await deno(
      "bundle",
      "--config",
      map,
      lock,
      "--code-splitting",
      "--minify",
      "--outdir",
      bundled,
      "shim/main.ts",
    );
    await Deno.mkdir(out, { recursive: true });
    for (const name of namesIn(out)) {
      if (/-[A-Z0-9]{8}\.js$/.test(name)) await Deno.remove(join(out, name));
    }
    for (const name of namesIn(bundled)) {
      const code = hideLazyImports(await Deno.readTextFile(join(bundled, name)));
      await Deno.writeTextFile(join(out, name === "main.js" ? "holdfast.js" : name), code);
    }
    return join(out, "holdfast.js");
  } finally {
    await Deno.remove(scratch, { recursive: true });
  }
}

/** Before it runs anything, Deno reads every module that it can tell may be imported later. */
function hideLazyImports(code: string): string {
  return code.replace(/\bimport\(("\.\/[^"]+")\)/g, "import(import.meta.resolve($1))");
}

if (import.meta.main) {
  const { flags } = parseFlags(Deno.args, { version: "value", out: "value" });
  // A task runs in the project's root, but a relative path means the folder it was called from.
  const out = flags.out && resolve(Deno.env.get("INIT_CWD") ?? ".", flags.out);
  console.log(await build(out, flags.version));
}
