import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { CallToolRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { createMcpHandler, Server as ModernServer } from "@modelcontextprotocol/server";
import type { ModernHandler, SessionServer } from "../../shim/mod.ts";
import { respond } from "./echo.ts";

const setup = [{ name: "echo", version: "1" }, { capabilities: { tools: {} } }] as const;

async function call(request: object, notify: (notice: never) => Promise<void>) {
  const notices: unknown[] = [];
  const { result } = respond({ id: 0, ...request }, (notice) => notices.push(notice));
  for (const notice of notices) await notify(notice as never);
  return result;
}

export function createServer(): SessionServer {
  const server = new Server(...setup);
  server.setRequestHandler(
    CallToolRequestSchema,
    (request: object, { sendNotification }: { sendNotification(notice: never): Promise<void> }) =>
      call(request, sendNotification),
  );
  return server;
}

export function createHandler(): ModernHandler {
  return createMcpHandler(() => {
    const server = new ModernServer(...setup);
    server.setRequestHandler("tools/call", (request, { mcpReq }) => call(request, mcpReq.notify));
    return server;
  }, { maxRequestBodySize: Number.MAX_SAFE_INTEGER });
}
