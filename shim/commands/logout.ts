import { forgetServer } from "../oauth/store.ts";
import { parseSettings } from "../remote/settings.ts";

export const help = `Usage: holdfast logout <url>

Deletes every token and client registration that is stored for a remote MCP server.
A client that is connected keeps its access token until that expires.`;

export async function run(args: string[]): Promise<void> {
  const { url } = parseSettings([...args, "--allow-http"], console.error);
  const found = await forgetServer(url.href);
  console.log(found ? `Signed out of ${url.host}.` : "Nothing is stored for this URL.");
}
