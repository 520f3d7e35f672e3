/** Newline-delimited framing, inbound: linear in the input, whatever the chunking. */
import { concat } from "@std/bytes/concat";
import type { Pressure, Sink } from "./channel.ts";
import {
  ErrorCode,
  errorFor,
  type Frame,
  type Malformed,
  MAX_FRAME_BYTES,
  parseFrame,
} from "./frame.ts";
import { Outline } from "./outline.ts";

const NEWLINE = 0x0a;
const BOM = 0xfeff;
// The mark is dropped line by line, so that the result does not depend on where chunks end.
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** Resolves to the next bytes, or null at the end. The bytes are valid until the next call. */
export type Read = () => Promise<Uint8Array | null>;

export interface LineSink {
  /** A line that is not empty, without its line ending. */
  line(text: string): void;
  /** The top level of a line that was over the limit; see {@link Outline}. */
  oversized(outline: Frame | Malformed): void;
  ready(): Pressure;
}

/** Feeds `sink` until the input ends. Rejects if reading does, dropping the unfinished line. */
export async function readLines(
  read: Read,
  sink: LineSink,
  limit = MAX_FRAME_BYTES,
): Promise<void> {
  const splitter = new LineSplitter(sink, limit);
  for (let chunk = await read(); chunk; chunk = await read()) {
    splitter.push(chunk);
    const pressure = sink.ready();
    if (pressure) await pressure;
  }
  splitter.end();
}

/**
 * Passes lines on to `onward` as frames. A line over the limit fails its call: a request's error
 * goes `back`, and a response is replaced by one.
 */
export function frameSink(
  onward: Sink,
  back: Sink,
  onMalformed: (line: Malformed) => void,
): LineSink {
  return {
    ready: () => onward.ready(),
    line(text) {
      const frame = parseFrame(text);
      if (frame.kind !== "malformed") onward.send(frame);
      else if (text.trim()) onMalformed(frame);
    },
    oversized(outline) {
      const problem = `The message is larger than the limit of ${MAX_FRAME_BYTES >> 20} MiB`;
      if (outline.kind === "request") back.send(errorFor(outline, ErrorCode.TOO_LARGE, problem));
      else if (outline.kind === "response") {
        onward.send(errorFor(outline, ErrorCode.TOO_LARGE, problem));
      } else {onMalformed({
          kind: "malformed",
          text: problem,
          answer: errorFor(null, ErrorCode.TOO_LARGE, problem),
        });}
    },
  };
}

class LineSplitter {
  readonly #sink: LineSink;
  readonly #limit: number;
  /** The unfinished line, until it passes the limit and `#outline` takes over. */
  #pieces: Uint8Array[] = [];
  #size = 0;
  #outline?: Outline;

  constructor(sink: LineSink, limit: number) {
    this.#sink = sink;
    this.#limit = limit;
  }

  push(chunk: Uint8Array): void {
    let start = 0;
    for (let end; (end = chunk.indexOf(NEWLINE, start)) >= 0; start = end + 1) {
      const piece = chunk.subarray(start, end);
      if (this.#size === 0 && piece.length <= this.#limit) this.#emit(piece);
      else {
        this.#hold(piece);
        this.end();
      }
    }
    if (start < chunk.length) this.#hold(chunk.subarray(start));
  }

  /** Ends the unfinished line. */
  end(): void {
    const [pieces, outline] = [this.#pieces, this.#outline];
    [this.#pieces, this.#size, this.#outline] = [[], 0, undefined];
    if (outline) this.#sink.oversized(outline.frame());
    else this.#emit(concat(pieces));
  }

  #hold(piece: Uint8Array): void {
    this.#size += piece.length;
    // Not `slice`: on a Node buffer it shares memory with the chunk.
    this.#pieces.push(new Uint8Array(piece));
    if (this.#size <= this.#limit) return;
    this.#outline ??= new Outline();
    for (const held of this.#pieces.splice(0)) this.#outline.push(held);
  }

  #emit(bytes: Uint8Array): void {
    let text = decoder.decode(bytes);
    if (text.charCodeAt(0) === BOM) text = text.slice(1);
    if (text.endsWith("\r")) text = text.slice(0, -1);
    if (text) this.#sink.line(text);
  }
}
