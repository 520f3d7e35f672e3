/** How Windows finds and starts a command. Pure, so that it is tested on every system. */

type Environment = Readonly<Record<string, string>>;

/** Names of variables ignore case there. */
export function windowsVariable(env: Environment, name: string): string | undefined {
  return Object.entries(env).find(([key]) => key.toUpperCase() === name)?.[1];
}

/** Where `command` may be, in order. `npx` means `npx.cmd`, never the shell script beside it. */
export function windowsCandidates(command: string, env: Environment): string[] {
  const split = (list: string): string[] => list.split(";").filter(Boolean);
  const extensions = split(windowsVariable(env, "PATHEXT") ?? ".COM;.EXE;.BAT;.CMD");
  const complete = extensions.some((extension) =>
    command.toUpperCase().endsWith(extension.toUpperCase())
  );
  const names = complete ? [command] : extensions.map((extension) => command + extension);
  if (/[\\/]/.test(command)) return names;
  const folders = split(windowsVariable(env, "PATH") ?? "").map((folder) =>
    folder.replaceAll('"', "")
  );
  return folders.flatMap((folder) => names.map((name) => `${folder}\\${name}`));
}

/** A batch file runs only under `cmd.exe`, which reads its arguments as code unless they are escaped. */
export function windowsInvocation(
  command: string,
  args: readonly string[],
  env: Environment,
): { command: string; args: string[]; windowsRawArguments: boolean } {
  if (!/\.(cmd|bat)$/i.test(command)) {
    return { command, args: [...args], windowsRawArguments: false };
  }
  if (args.some((arg) => /[\r\n]/.test(arg))) {
    throw new Error(`Cannot start "${command}": a batch file cannot be given a line break`);
  }
  // Twice, because the file hands `%*` to a second parse.
  const line = [
    escapeForCmd(command),
    ...args.map((arg) => escapeForCmd(escapeForCmd(quote(arg)))),
  ];
  return {
    command: windowsVariable(env, "COMSPEC") ?? "cmd.exe",
    args: ["/d", "/s", "/c", `"${line.join(" ")}"`],
    windowsRawArguments: true,
  };
}

/** Quotes as the C runtime expects: backslashes are doubled only before a quote. */
function quote(arg: string): string {
  const escaped = arg.replace(
    /(\\*)("|$)/g,
    (_, slashes, mark) => slashes + slashes + (mark && '\\"'),
  );
  return `"${escaped}"`;
}

function escapeForCmd(text: string): string {
  return text.replace(/[^\w\\/:.\-\u0080-\uffff]/g, "^$&");
}
