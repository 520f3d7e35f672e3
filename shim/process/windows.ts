/** How Windows finds, starts and ends a command. Written so that it is tested on every system. */

type Environment = Readonly<Record<string, string>>;

const STANDARD_HANDLES = [-10, -11, -12];
const HANDLE_FLAG_INHERIT = 1;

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

/** The command that ends a process and its descendants. A client's PATH need not lead to it. */
export function taskkill(
  pid: number,
  root: string = Deno.env.get("SystemRoot") ?? "C:\\Windows",
): [command: string, args: string[]] {
  return [`${root}\\System32\\taskkill.exe`, ["/PID", String(pid), "/T", "/F"]];
}

/**
 * Keeps this process's standard handles from its children. A child gets every inheritable handle,
 * whatever its own stdio is, so a daemon would hold the editor's pipes open for as long as it runs.
 * `deno` does this as it starts, but the runtime of a compiled program does not.
 */
export function withholdStdio(
  { os, standalone }: { os: string; standalone: boolean } = Deno.build,
  open: typeof Deno.dlopen = Deno.dlopen,
): void {
  if (os !== "windows" || !standalone) return;
  const { symbols } = open("kernel32.dll", {
    GetStdHandle: { parameters: ["i32"], result: "pointer" },
    SetHandleInformation: { parameters: ["pointer", "u32", "u32"], result: "i32" },
  });
  for (const id of STANDARD_HANDLES) {
    symbols.SetHandleInformation(symbols.GetStdHandle(id), HANDLE_FLAG_INHERIT, 0);
  }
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
