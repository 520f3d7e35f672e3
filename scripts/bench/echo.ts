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
      const { tag = "", size = 0, notices = 0, kind = "text" } = params.arguments;
      for (let progress = 1; progress <= notices; progress++) {
        notify({
          jsonrpc: "2.0",
          method: "notifications/progress",
          params: { progressToken: params._meta.progressToken, progress },
        });
      }
      if (kind === "rows") return answer({ content: [], structuredContent: { rows: rows(size) } });
      return answer({ content: [{ type: "text", text: tag + filler(size, kind) }] });
    }
    default:
      return answer({});
  }
}

const LINES = {
  text: 'const greeting = "a line of source text, as tools return it"; // and a comment\n',
  unicode: "Grüße, 世界: eine Zeile «Text», как её возвращают инструменты — with an emoji 🙂\n",
};
const ROW_BYTES = 64;

/** What a result is made of. */
export type Kind = keyof typeof LINES | "rows";

/** About `size` bytes of text, with the quotes and line breaks that real payloads have. */
export function filler(size: number, kind: keyof typeof LINES = "text"): string {
  const bytes = kind === "text" ? LINES.text.length : new TextEncoder().encode(LINES[kind]).length;
  const text = LINES[kind].repeat(Math.ceil(size / bytes));
  return kind === "text" ? text.slice(0, size) : text;
}

/** About `size` bytes of small objects, as a query returns them. */
export function rows(size: number): Json[] {
  return Array.from(
    { length: size / ROW_BYTES },
    (_, id) => ({ id, name: `row ${id}`, score: id * 1.5, tags: ["a", "bc"] }),
  );
}
