/** The benchmark's server, apart from its transport. It does next to nothing, in either era. */

// deno-lint-ignore no-explicit-any
type Json = any;

const capabilities = { tools: { listChanged: true } };

/** Returns the response to `message`, if it is a request. `notify` is given what comes before it. */
export function respond({ id, method, params }: Json, notify: (message: Json) => void): Json {
  if (id === undefined || method === undefined) return undefined;
  const modern = params?._meta?.["io.modelcontextprotocol/protocolVersion"] !== undefined;
  const answer = (result: Json): Json => ({
    jsonrpc: "2.0",
    id,
    result: modern ? { resultType: "complete", ...result } : result,
  });
  const hints = modern && { ttlMs: 0, cacheScope: "private" };
  switch (method) {
    case "initialize":
      return answer({
        protocolVersion: params.protocolVersion,
        capabilities,
        serverInfo: { name: "echo", version: "1" },
      });
    case "server/discover":
      return answer({ supportedVersions: ["2026-07-28"], capabilities, ...hints });
    case "tools/list":
      return answer({ tools: [{ name: "echo", inputSchema: { type: "object" } }], ...hints });
    case "tools/call": {
      const { tag = "", size = 0, notices = 0 } = params.arguments;
      for (let progress = 1; progress <= notices; progress++) {
        notify({
          jsonrpc: "2.0",
          method: "notifications/progress",
          params: { progressToken: params._meta.progressToken, progress },
        });
      }
      return answer({ content: [{ type: "text", text: tag + filler(size) }] });
    }
    default:
      return answer({});
  }
}

const LINE = 'const greeting = "a line of source text, as tools return it"; // and a comment\n';

/** Text with the quotes and line breaks that real payloads have. */
export function filler(size: number): string {
  return LINE.repeat(Math.ceil(size / LINE.length)).slice(0, size);
}
