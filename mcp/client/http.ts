/** What the two HTTP transports share: the fetch they take, and how they read its failures. */
import { concat } from "@std/bytes/concat";
import { Loss, type LossOptions, messageOf } from "../wire/channel.ts";
import { ErrorCode, errorFor, type Frame, idSource, MAX_FRAME_BYTES } from "../wire/frame.ts";
import { oneLine, parseFrame, partsOf, rewrite } from "../wire/frame.ts";
import type { RequestFrame, ResponseFrame } from "../wire/frame.ts";

export interface HttpRequest {
  readonly method: string;
  /** Names are in lower case. */
  readonly headers: Readonly<Record<string, string>>;
  /** Deno's `fetch` sends a string or bytes a second time if a pooled connection dies; not a Blob. */
  readonly body?: Blob;
  readonly signal: AbortSignal;
}

/** The part of `fetch` that the transports use. It may throw {@link Unsent}. */
export type Fetch = (url: URL, request: HttpRequest) => Promise<Response>;

export interface HttpOptions {
  readonly url: URL;
  readonly fetch: Fetch;
}

export const SESSION_HEADER = "mcp-session-id";
export const VERSION_HEADER = "mcp-protocol-version";
export const EVENT_STREAM = "text/event-stream";

const MAX_ERROR_BYTES = 1024 * 1024;
const MAX_QUOTE_CHARACTERS = 200;
/** The codes with which Node's `fetch` reports a failure to connect. */
const NODE_CONNECT_CODE =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|ERR_SSL_WRONG_VERSION_NUMBER)$|CERT|^UNABLE_TO_/;
/** Deno's has no codes, and says so only in these words. */
const DENO_CONNECT_TEXT = /client error \(Connect\): (.*)/s;
const decoder = new TextDecoder();

/** An HTTP request that the server provably did not act on. */
export class Unsent extends Error {
  override readonly name: string = "Unsent";
  readonly advice: Pick<LossOptions, "next" | "retryAfterMs">;

  constructor(message: string, options: Omit<LossOptions, "unsent"> = {}) {
    super(message, options);
    this.advice = { next: options.next, retryAfterMs: options.retryAfterMs };
  }

  /** The loss of a channel, which hands back `unsent`. */
  toLoss(unsent: LossOptions["unsent"]): Loss {
    return new Loss(this.message, { ...this.advice, unsent, cause: this });
  }
}

/** The URL does not speak the transport that was tried. */
export class WrongTransport extends Unsent {
  override readonly name = "WrongTransport";
}

export class TooLarge extends Error {
  override readonly name = "TooLarge";

  constructor() {
    super(`The message is larger than the limit of ${MAX_FRAME_BYTES >> 20} MiB`);
  }
}

/** Names the host and the true cause of a failed fetch or read, but not the URL: it may hold a key. */
export function explain(error: unknown, url: URL): Error {
  if (error instanceof Unsent || error instanceof TooLarge) return error;
  let root = error as { cause?: unknown; code?: unknown; syscall?: unknown } | undefined;
  while (root?.cause instanceof Error) root = root.cause;
  const text = messageOf(root).replace(
    /^error sending request .*?for (url \()?\S+( \(\S+\))?:? /,
    "",
  );
  const reason = root?.syscall === "connect" || NODE_CONNECT_CODE.test(String(root?.code))
    ? text || String(root?.code)
    : DENO_CONNECT_TEXT.exec(text)?.[1];
  return reason
    ? new Unsent(`Cannot connect to ${url.host}: ${reason}`, { cause: error })
    : new Error(`The connection to ${url.host} failed: ${text}`, { cause: error });
}

export function isEventStream(response: Response): boolean {
  return response.headers.get("content-type")?.toLowerCase().startsWith(EVENT_STREAM) ?? false;
}

/** Frees the connection of a response whose body is of no use. */
export function discard(response: Response): void {
  response.body?.cancel().catch(() => {});
}

export async function readBody(response: Response, limit = MAX_FRAME_BYTES): Promise<string> {
  const reader = response.body?.getReader();
  const chunks: Uint8Array[] = [];
  for (let size = 0, chunk; (chunk = (await reader?.read())?.value);) {
    if ((size += chunk.length) > limit) {
      await reader!.cancel();
      throw new TooLarge();
    }
    chunks.push(chunk);
  }
  return decoder.decode(chunks.length === 1 ? chunks[0] : concat(chunks));
}

/** The frame in a body or an event, if it is one. */
export function frameOf(text: string): Frame | undefined {
  const frame = parseFrame(oneLine(text));
  return frame.kind === "malformed" ? undefined : frame;
}

export function requestsOf(frame: Frame): RequestFrame[] {
  return partsOf(frame).filter((part) => part.kind === "request");
}

/** Whether an attempt that met this status would meet it again. */
export function isFinalStatus(status: number): boolean {
  return status >= 300 && status < 500 && ![408, 425, 429].includes(status);
}

/** A response that is not a success. */
export class Rejection {
  readonly status: number;
  readonly message: string;
  /** The JSON-RPC error in the body, if it holds one. */
  readonly error?: ResponseFrame;
  readonly #retryAfterMs?: number;

  private constructor(url: URL, { status, headers }: Response, body: string) {
    const frame = frameOf(body);
    if (frame?.kind === "response" && frame.message.error) this.error = frame;
    const quote = this.error?.message.error?.message ?? (/^\s*</.test(body) ? "" : oneLine(body));
    this.status = status;
    this.message = `${url.host} answered HTTP ${status}` +
      (quote && `: ${String(quote).slice(0, MAX_QUOTE_CHARACTERS)}`);
    this.#retryAfterMs = parseRetryAfter(headers.get("retry-after"));
  }

  static async read(url: URL, response: Response): Promise<Rejection> {
    return new Rejection(url, response, await readBody(response, MAX_ERROR_BYTES).catch(() => ""));
  }

  /** Whether the server put the request off. A bare 503 may come from a gateway that passed it on. */
  get postponed(): boolean {
    return this.status === 503
      ? this.#retryAfterMs !== undefined
      : this.status < 500 && !isFinalStatus(this.status);
  }

  /** As the failure of a request that is known not to have run, or that is harmless to repeat. */
  toUnsent(): Unsent {
    const next = isFinalStatus(this.status) ? "refuse" : undefined;
    return new Unsent(this.message, { next, retryAfterMs: this.#retryAfterMs });
  }

  /** As the answer to `request`, in the server's own words if it gave a JSON-RPC error. */
  answer(request: RequestFrame): ResponseFrame {
    if (!this.error) return errorFor(request, ErrorCode.UNAVAILABLE, this.message);
    if (this.error.message.id !== undefined) return rewrite(this.error, ["id"], idSource(request));
    const { code, message, data } = this.error.message.error!;
    return errorFor(request, code, message, data);
  }
}

function parseRetryAfter(value: string | null): number | undefined {
  if (!value) return undefined;
  const ms = /^[\d.]+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}
