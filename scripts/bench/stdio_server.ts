/** The benchmark's stdio server. It is bundled, and run by Node as most real servers are. */
import process from "node:process";
import { createInterface } from "node:readline";
import { respond } from "./echo.ts";

const send = (message: unknown): unknown =>
  message && process.stdout.write(JSON.stringify(message) + "\n");
createInterface({ input: process.stdin }).on(
  "line",
  (line) => send(respond(JSON.parse(line), send)),
);
