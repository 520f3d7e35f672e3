/** What the two HTTP transports share: the client they take, and how they read its failures. */
import { Loss, type LossOptions, messageOf } from "../wire/channel.ts";
import {
  ErrorCode,
  errorFor,
  type Frame,
  idSource,
  MAX_FRAME_BYTES,
  OVER_LIMIT,
} from "../wire/frame.ts";
import { oneLine, parseFrame, partsOf, rewrite } from "../wire/frame.ts";
import type { RequestFrame, ResponseFrame } from "../wire/frame.ts";
import { settlesWithin } from "../wire/gate.ts";
import { EVENT_STREAM } from "../wire/headers.ts";
import type { Read } from "../wire/line_reader.ts";
import type { Deadline } from "./deadline.ts";

export interface HttpRequest {
  readonly method: string;
  /** Names are in lower case. */
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string;
  readonly signal: AbortSignal;
  /** Nobody waits for it, so it must not trouble the user with a sign-in. */
  readonly background?: boolean;
  /** The caller has a remedy of its own for a 401, to be tried before a sign-in. */
  readonly provisional?: boolean;
  readonly deadline?: Deadline;
}

export interface HttpResponse {
  /** The URL that answered. */
  readonly url: URL;
  readonly status: number;
  readonly headers: Pick<Headers, "get" | "getSetCookie">;
  readonly read: Read;
  /** Gives up the rest of the body. */
  discard(): void;
}

/**
 * Makes one request, once, and follows no redirect. It throws {@link Unsent} if it can tell that
 * the server never had the request. Less than `fetch`, whose streams cost more than all else here.
 */
export type Http = (url: URL, request: HttpRequest) => Promise<HttpResponse>;

export interface HttpOptions {
  readonly url: URL;
  readonly http: Http;
  /** The time that the server has to answer a handshake. Unlimited by default. */
  readonly handshakeMs?: number;
}

export const POST_HEADERS = {
  "content-type": "application/json",
  "accept": `application/json, ${EVENT_STREAM}`,
};

const MAX_BRIEF_BYTES = 1024 * 1024;
const BRIEF_MS = 3000;
const MAX_QUOTE_CHARACTERS = 400;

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

/** The server no longer knows the session. */
export class SessionEnded extends Unsent {
  override readonly name = "SessionEnded";
}

export class TooLarge extends Error {
  override readonly name = "TooLarge";

  constructor() {
    super(OVER_LIMIT);
  }
}

/** A failed request or read, by its host and true cause. Not by its URL, which may hold a key. */
export function explain(error: unknown, url: URL): Error {
  if (error instanceof Unsent || error instanceof TooLarge) return error;
  return new Error(`The connection to ${url.host} failed: ${messageOf(error)}`, { cause: error });
}

/** `request` with more headers, which go over its own or `under` them. */
export function withHeaders(
  request: HttpRequest,
  more: HttpRequest["headers"],
  where: "over" | "under" = "over",
): HttpRequest {
  const { headers } = request;
  return {
    ...request,
    headers: where === "over" ? { ...headers, ...more } : { ...more, ...headers },
  };
}

/** `response` with another body. Its own must have been read or discarded. */
export function withBody(response: HttpResponse, text: string): HttpResponse {
  const chunks = [new TextEncoder().encode(text)];
  return { ...response, read: () => Promise.resolve(chunks.pop() ?? null) };
}

export function isSuccess({ status }: HttpResponse): boolean {
  return status >= 200 && status < 300;
}

export function isEventStream(response: HttpResponse): boolean {
  const type = response.headers.get("content-type");
  return isSuccess(response) && type !== null && type.toLowerCase().startsWith(EVENT_STREAM);
}

/** Decodes a body chunk by chunk. Streaming is slow, so it is used only where a character may be cut. */
export function chunkDecoder(): (chunk: Uint8Array) => string {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  return (chunk) => decoder.decode(chunk, { stream: !(chunk[chunk.length - 1] < 0x80) });
}

export async function readBody(response: HttpResponse, limit = MAX_FRAME_BYTES): Promise<string> {
  const decode = chunkDecoder();
  let text = "";
  for (let size = 0, chunk; (chunk = await response.read());) {
    if ((size += chunk.length) > limit) {
      response.discard();
      throw new TooLarge();
    }
    text += decode(chunk);
  }
  return text.startsWith("\uFEFF") ? text.slice(1) : text;
}

/**
 * The body of a refusal or an acknowledgement, or nothing if it is long, slow or broken. Reading
 * one that nobody wants spares its connection.
 */
export async function readBrief(response: HttpResponse): Promise<string> {
  const body = readBody(response, MAX_BRIEF_BYTES).catch(() => "");
  if (await settlesWithin(BRIEF_MS, body)) return body;
  response.discard();
  return "";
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

/** What the body of a refusal has to tell a user. A page has nothing. */
export function quoteOf(body: string): string {
  const frame = frameOf(body);
  const words = frame?.kind === "response" ? frame.message.error?.message : undefined;
  return String(words ?? (/^\s*</.test(body) ? "" : oneLine(body))).slice(0, MAX_QUOTE_CHARACTERS);
}

/** A response that is not a success. */
export class Rejection {
  readonly status: number;
  readonly message: string;
  /** The JSON-RPC error in the body, if it holds one. */
  readonly error?: ResponseFrame;
  readonly retryAfterMs?: number;

  private constructor({ url, status, headers }: HttpResponse, body: string) {
    const frame = frameOf(body);
    if (frame?.kind === "response" && frame.message.error) this.error = frame;
    const quote = quoteOf(body);
    this.status = status;
    this.message = `${url.host} answered HTTP ${status}` + (quote && `: ${quote}`);
    this.retryAfterMs = parseRetryAfter(headers.get("retry-after"));
  }

  static async read(response: HttpResponse): Promise<Rejection> {
    return new Rejection(response, await readBrief(response));
  }

  get code(): number | undefined {
    return this.error?.message.error?.code;
  }

  /** Whether the server put the request off. A bare 503 may come from a gateway that passed it on. */
  get postponed(): boolean {
    return this.status === 503 ? this.retryAfterMs !== undefined : [425, 429].includes(this.status);
  }

  /** Unless it was postponed. Timeout middleware answers 408 for a handler that is slow, too. */
  get mayHaveRun(): boolean {
    return this.status >= 500 || this.status === 408;
  }

  /** As the failure of a request that is known not to have run, or that is harmless to repeat. */
  toUnsent(): Unsent {
    const next = isFinalStatus(this.status) ? "refuse" : undefined;
    return new Unsent(this.message, { next, retryAfterMs: this.retryAfterMs });
  }

  /** As the answer to `request`, in the server's own words if it gave a JSON-RPC error. */
  answer(request: RequestFrame): ResponseFrame {
    return this.error
      ? addressedTo(request, this.error)
      : errorFor(request, ErrorCode.UNAVAILABLE, this.message);
  }
}

/** An error that may name no request, as the answer to `request`. */
export function addressedTo(request: RequestFrame, error: ResponseFrame): ResponseFrame {
  if (error.message.id !== undefined) return rewrite(error, ["id"], idSource(request));
  const { code, message, data } = error.message.error!;
  return errorFor(request, code, message, data);
}

function parseRetryAfter(value: string | null): number | undefined {
  if (!value) return undefined;
  const ms = /^[\d.]+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}
