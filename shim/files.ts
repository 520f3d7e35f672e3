/** Small file operations that state depends on being exact. */
import { randomHex } from "../mcp/wire/digest.ts";

/** Replaces a file in one step, so that a reader or a crash sees the old content or the new. */
export function writeAtomically(path: string, content: string | Uint8Array, mode = 0o600): void {
  const draft = `${path}.${randomHex(4)}.tmp`;
  try {
    const bytes = typeof content === "string" ? new TextEncoder().encode(content) : content;
    Deno.writeFileSync(draft, bytes, { mode, createNew: true });
    Deno.renameSync(draft, path);
  } catch (error) {
    removeIfPresent(draft);
    throw error;
  }
}

export function makePrivateFolder(path: string): void {
  Deno.mkdirSync(path, { recursive: true, mode: 0o700 });
}

/** What `action` returns, or nothing if it throws: for files that may be gone or unreadable. */
export function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

export function removeIfPresent(path: string): void {
  attempt(() => Deno.removeSync(path));
}

/** The names in a folder; none if it cannot be read. */
export function namesIn(folder: string): string[] {
  return attempt(() => [...Deno.readDirSync(folder)].map(({ name }) => name)) ?? [];
}
