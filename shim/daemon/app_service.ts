/** The service of an author's daemon: their own server, behind the Streamable HTTP endpoint. */
import { join } from "../path.ts";
import { McpHandler } from "../../mcp/server/handler.ts";
import type { AppOptions, DaemonContext, ModernHandler } from "../app.ts";
import { makePrivateFolder } from "../files.ts";
import type { LeaseEvent } from "../link/calls.ts";
import type { Link } from "../link/link.ts";
import { sdkChannel } from "./sdk_channel.ts";
import type { Service, ServiceContext } from "./service.ts";

export function appService({ folder }: ServiceContext, options: AppOptions): Service {
  const { createServer, createHandler, sessionIdleMs } = options;
  if (!createServer && !createHandler) {
    throw new TypeError("runDaemon needs createServer or createHandler");
  }
  /** The leases that have not been told to leave. */
  const leases = new Set<Link>();
  let works = 0;
  let modern: Promise<ModernHandler> | undefined;
  const daemon: DaemonContext = {
    folder: join(folder, "data"),
    waitUntil(work) {
      works++;
      work.catch(console.error).finally(() => works--);
    },
  };
  makePrivateFolder(daemon.folder);
  const handler = new McpHandler({
    sessionIdleMs,
    session: createServer && (async () => sdkChannel(await createServer(daemon))),
    stateless: createHandler && (async (request, { message }) => {
      modern ??= Promise.resolve(createHandler(daemon)).catch((error) => {
        modern = undefined;
        throw error;
      });
      return (await modern).fetch(request, { parsedBody: message });
    }),
  });

  function dismiss(event: LeaseEvent): void {
    for (const link of leases) link.control(event);
    leases.clear();
  }

  return {
    get busy(): boolean {
      return works > 0 || handler.busy;
    },
    lease(link) {
      leases.add(link);
      link.ended.then(() => leases.delete(link));
    },
    fetch: (request) => handler.fetch(request),
    review(superseded) {
      if (superseded) dismiss({ retire: "The daemon was superseded" });
      handler.review(superseded);
    },
    async stop() {
      dismiss({ closed: { reason: "The daemon was stopped", next: "rest", unsent: false } });
      await handler.close();
      await (await modern)?.close?.();
    },
  };
}
