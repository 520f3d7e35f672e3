/** Pings a legacy server, so that neither it nor a gateway drops an idle session. */
import { ownRequest } from "../../mcp/client/http_session.ts";
import { intercept } from "../../mcp/client/remote.ts";
import type { Connector } from "../../mcp/wire/channel.ts";
import type { Id } from "../../mcp/wire/frame.ts";
import { Method } from "../../mcp/wire/protocol.ts";

export function keepAlive(connector: Connector, intervalMs: number): Connector {
  return intercept(connector, (receiver, channel) => {
    let inSession = channel.resumed;
    let unanswered: Id | undefined;
    const timer = setInterval(() => {
      if (!inSession || unanswered !== undefined) return;
      const ping = ownRequest(Method.PING);
      unanswered = ping.id;
      channel.send(ping);
    }, intervalMs);
    return {
      send(frame) {
        inSession ||= frame.kind === "notification" && frame.method === Method.INITIALIZED;
        channel.send(frame);
      },
      receiver: {
        send(frame) {
          if (frame.kind === "response" && frame.id === unanswered) unanswered = undefined;
          else receiver.send(frame);
        },
        lost(request, loss) {
          if (request.id === unanswered) unanswered = undefined;
          else receiver.lost(request, loss);
        },
      },
      onClose: () => clearInterval(timer),
    };
  });
}
