import type { DaemonContext, ModernHandler } from "@holdfast/holdfast/shim";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { createMcpHandler, McpServer as ModernServer } from "@modelcontextprotocol/server";
import { z } from "zod";

const START = { inputSchema: z.object({ name: z.string().regex(/^\w+$/), seconds: z.number() }) };
const RESULT = { inputSchema: z.object({ name: z.string().regex(/^\w+$/) }) };

type Job = z.infer<typeof START.inputSchema>;
type Reply = { content: { type: "text"; text: string }[] };

/** One server for each legacy session. */
export function createServer(daemon: DaemonContext): McpServer {
  const server = new McpServer({ name: "jobs", version: "1.0.0" });
  server.registerTool("start_job", START, (job: Job) => start(daemon, job));
  server.registerTool("job_result", RESULT, (job: Pick<Job, "name">) => result(daemon, job.name));
  return server;
}

/** One handler for all modern requests. */
export function createHandler(daemon: DaemonContext): ModernHandler {
  return createMcpHandler(() => {
    const server = new ModernServer({ name: "jobs", version: "1.0.0" });
    server.registerTool("start_job", START, (job: Job) => start(daemon, job));
    server.registerTool("job_result", RESULT, (job: Pick<Job, "name">) => result(daemon, job.name));
    return server;
  });
}

/** The result goes to a file, where a newer daemon finds it too. */
function start(daemon: DaemonContext, { name, seconds }: Job): Reply {
  const done = new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  daemon.waitUntil(
    done.then(() => Deno.writeTextFile(`${daemon.folder}/${name}`, `done by ${Deno.pid}`)),
  );
  return reply(`started by ${Deno.pid}`);
}

async function result(daemon: DaemonContext, name: string): Promise<Reply> {
  return reply(await Deno.readTextFile(`${daemon.folder}/${name}`).catch(() => "") || "not done");
}

function reply(text: string): Reply {
  return { content: [{ type: "text", text }] };
}
