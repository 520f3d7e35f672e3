import { appFolder } from "../link/home.ts";
import { callEveryDaemon } from "../link/survey.ts";
import { HOLDFAST } from "../program.ts";
import { parseFlags } from "./flags.ts";

export const help = `Usage: holdfast stop

Stops the daemon and every server that it hosts, and waits until they have ended.
A client that is still connected starts them again with its next request.`;

export async function run(args: string[]): Promise<void> {
  parseFlags(args, {});
  const answers = await callEveryDaemon(appFolder(HOLDFAST.name), "stop", null);
  await Promise.all(answers.map(({ link }) => link.ended));
  console.log(answers.length ? "Stopped." : "No daemon is running.");
}
