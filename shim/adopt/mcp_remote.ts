/** Whether `holdfast <url>` can stand in for an mcp-remote entry. */
import { messageOf } from "../../mcp/wire/channel.ts";
import { type FlagKinds, parseFlags } from "../commands/flags.ts";
import { REMOTE_FLAGS } from "../remote/flags.ts";
import { mayBeUrl, type Words } from "./command_line.ts";

/** Why Holdfast would not do with `args` what mcp-remote does, if it would not. */
export function remoteObstacle(args: Words): string | undefined {
  const operands: string[] = [];
  for (let index = 0; index < args.length; index++) {
    const [, name, value] = /^--?([^=]*)(=.*)?$/s.exec(args[index]) ?? [];
    if (name === undefined) operands.push(args[index]);
    else if (!Object.hasOwn(REMOTE_FLAGS, name)) {
      return `Holdfast does not support mcp-remote's ${args[index].split("=")[0]}`;
    } else if (value) return `mcp-remote ignores --${name}=..., and Holdfast would obey it`;
    else if ((REMOTE_FLAGS as FlagKinds)[name] !== "switch") index++;
  }
  // An operand is not named: it may be the half of a header that a space has split off.
  const [url = "", port = "0", ...more] = operands;
  if (!mayBeUrl(url) || !/^(\d+$|[$%])/.test(port) || more.length) {
    return "mcp-remote is given something other than a URL and a port";
  }
  try {
    parseFlags(args, REMOTE_FLAGS, operands.length);
  } catch (error) {
    return messageOf(error);
  }
}
