import { type Frame, type Malformed, parseFrame } from "./frame.ts";

const [QUOTE, BACKSLASH] = [0x22, 0x5c];
const [OPEN_BRACE, CLOSE_BRACE] = [0x7b, 0x7d];
/** The one bit in which `{}` differ from `[]`. */
const BRACKET_BIT = 0x20;
const MAX_STRING_BYTES = 2048;
const MAX_OUTLINE_BYTES = 16_384;

/**
 * Reduces a message that is too large to keep to its top level, in constant memory: nested values
 * and long strings come out empty. That leaves the id, which may well be the last member.
 */
export class Outline {
  readonly #kept: number[] = [];
  #depth = 0;
  #escaped = false;
  /** Where in `#kept` the open string's content starts, or -1 outside a string. */
  #stringStart = -1;
  #stringBytes = 0;

  push(bytes: Uint8Array): void {
    for (let index = 0; index < bytes.length; index++) {
      if (this.#stringStart < 0) this.#structure(bytes[index]);
      else this.#string(bytes[index]);
    }
  }

  frame(): Frame | Malformed {
    return parseFrame(new TextDecoder().decode(new Uint8Array(this.#kept)));
  }

  #structure(byte: number): void {
    if ((byte | BRACKET_BIT) === CLOSE_BRACE) this.#depth--;
    if (byte > 0x20) this.#keep(byte);
    if ((byte | BRACKET_BIT) === OPEN_BRACE) this.#depth++;
    if (byte === QUOTE) [this.#stringStart, this.#stringBytes] = [this.#kept.length, 0];
  }

  #string(byte: number): void {
    if (byte === QUOTE && !this.#escaped) {
      if (this.#stringBytes > MAX_STRING_BYTES) this.#kept.length = this.#stringStart;
      this.#stringStart = -1;
      return this.#keep(byte);
    }
    this.#escaped = byte === BACKSLASH && !this.#escaped;
    if (this.#stringBytes++ < MAX_STRING_BYTES) this.#keep(byte);
  }

  #keep(byte: number): void {
    if (this.#depth <= 1 && this.#kept.length < MAX_OUTLINE_BYTES) this.#kept.push(byte);
  }
}
