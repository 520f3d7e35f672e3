/** Server mode: the suite talks to a server on the official SDK, through `holdfast serve`. */
import { join } from "@std/path";
import { attempt } from "../../shim/files.ts";
import { readText, streamReader } from "../../shim/io.ts";
import { ROOT } from "../build.ts";
import { REVISIONS, runSuite, type Tally } from "./runner.ts";

const FIXTURE = [
  ...[Deno.execPath(), "run", "-A", "-q", "--config", join(ROOT, "deno.json")],
  join(ROOT, "scripts/conformance/server_fixture.ts"),
];
/** Unscored scenarios whose subject is the HTTP side, and so Holdfast's own work. */
const EXTRAS = {
  "2025-11-25": ["server-session-lifecycle"],
  "2026-07-28": ["http-header-validation", "http-custom-header-server-validation"],
};

export async function serverConformance([command, ...args]: string[]): Promise<Tally[]> {
  const serve = new Deno.Command(command, {
    // The suite cannot send a token.
    args: [...args, "serve", "--no-auth", "--", ...FIXTURE],
    stdin: "null",
    stderr: "piped",
  }).spawn();
  try {
    const url = await urlOf(serve);
    return await Promise.all(
      REVISIONS.map((revision) =>
        runSuite({ mode: "server", revision, args: ["--url", url], extras: EXTRAS[revision] })
      ),
    );
  } finally {
    attempt(() => serve.kill());
    await serve.status;
  }
}

function urlOf(serve: Deno.ChildProcess): Promise<string> {
  return new Promise((resolve, reject) => {
    let stderr = "";
    readText(streamReader(serve.stderr).read, (text) => {
      const url = /Listening on (\S+)\n/.exec(stderr += text)?.[1];
      if (url) resolve(url);
    }).then(() => reject(new Error(`holdfast serve did not start: ${stderr}`)));
  });
}
