/**
 * The diff that the user confirms. It shows command lines, not lines of the file, which may hold
 * tokens; and of a command line, only the front, where the change is.
 */
import { describeCommand } from "../daemon/redact.ts";
import type { Words } from "./command_line.ts";
import type { ConfigFile } from "./discovery.ts";
import type { Entry } from "./entries.ts";
import type { Plan } from "./plan.ts";

export function describePlan({ path, client }: ConfigFile, { changes, skipped }: Plan): string {
  const lines = [`--- ${path} (${client.id})`];
  for (const { entry, words } of changes) {
    const [before, after] = fronts(entry.words!, words);
    lines.push(`@@ ${nameOf(entry)} @@`, `- ${before}`, `+ ${after}`);
  }
  for (const { entry, reason } of skipped) lines.push(`  Left ${nameOf(entry)} alone: ${reason}`);
  return lines.map(printable).join("\n");
}

/** A project's file may come from anyone, and must not drive the terminal. */
export function printable(text: string): string {
  return text.replace(
    /\p{Cc}/gu,
    (mark) => `\\x${mark.charCodeAt(0).toString(16).padStart(2, "0")}`,
  );
}

/** Both command lines, as far as the word after the change that says which server it is. */
function fronts(before: Words, after: Words): string[] {
  let same = 0;
  const most = Math.min(before.length, after.length);
  while (same < most && before.at(-1 - same) === after.at(-1 - same)) same++;
  const tail = before.slice(before.length - same);
  // Any other word, or one after any other flag, could be a secret that has no telling name.
  const telling = (word: string): boolean => /^(-y|--yes|--|--lazy|--share|run)$/.test(word);
  let shown = tail.findIndex((word) => !telling(word)) + 1 || same;
  if (/\b(npx|uvx|bunx|pnpx|node|python3?)(\.\w+)?$/.test(tail[shown - 1] ?? "")) {
    while (telling(tail[shown] ?? "")) shown++;
    shown++;
  }
  const hidden = Math.max(0, same - shown);
  return [before, after].map((words) => {
    const [command, ...args] = words.slice(0, words.length - hidden).map(withoutUrlPath);
    return describeCommand({ command, args, cwd: "", env: {} }) + (hidden ? " ..." : "");
  });
}

/** Some services put the key in the path. */
function withoutUrlPath(word: string): string {
  return word.replace(/^(https?:\/\/[^/?#]+)[/?#].+/is, "$1/...");
}

function nameOf({ keys }: Entry): string {
  return keys[0] === "projects" ? `${keys.at(-1)} in ${keys[1]}` : keys.at(-1)!;
}
