/** What `release` makes of one entry. It needs no backup, but is exact only with one. */
import { asHoldfast, type Fronted, mayBeUrl, type Words } from "./command_line.ts";
import { spell, spellingOf } from "./edit.ts";
import type { Policy } from "./plan.ts";

const USUAL_MCP_REMOTE = ["npx", "-y", "mcp-remote"];

/** With `named`, entries that were written by hand are released too. */
export function releasePolicy(launcher: Words, named: boolean): Policy {
  return ({ text, entry, words: current, adoption, launchers }) => {
    const fronted = asHoldfast(current, [launcher, ...launchers]);
    if (!fronted || !frontsServer(fronted)) return undefined;
    if (!named && !isAdopted(fronted)) return "adopt did not write it; name it with --server";
    if (fronted.own.some((word) => /^--cwd(=|$)/.test(word))) {
      return "it would run in another folder without --cwd; remove that flag first";
    }
    const words = fronted.server ?? [...adoption?.replaced ?? USUAL_MCP_REMOTE, ...fronted.own];
    if (adoption && adoption.written === spellingOf(text, entry).args) {
      return { words, spelling: adoption.before };
    }
    const { command, args } = spell(text, entry, words);
    const hadNoArgs = adoption && adoption.before.args === undefined;
    return {
      words,
      spelling: { command, args: hadNoArgs && /^\[\s*\]$/.test(args!) ? undefined : args },
    };
  };
}

/** `adopt` always writes a full path, of this system or of another that shares the file. */
export function isAdopted(fronted: Fronted): boolean {
  return /^([a-z]:)?[\\/]/i.test(fronted.launcher[0]) && frontsServer(fronted);
}

/** False for subcommands, such as `holdfast serve`. */
function frontsServer({ own, server }: Fronted): boolean {
  if (server) return server.length > 0 && (own.length === 0 || own[0].startsWith("-"));
  return own.length > 0 && (mayBeUrl(own[0]) || (own[0].startsWith("-") && own.some(mayBeUrl)));
}
