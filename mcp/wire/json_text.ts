/**
 * Finds and replaces values in JSON text without parsing it, so that every other byte survives:
 * large integers, `1.10`, escapes, key order. The text must already be known to be valid JSON.
 */

/** Object keys leading to a value. */
export type Path = readonly string[];

type Span = readonly [start: number, end: number];

const BACKSLASH = 0x5c;
const NOT_SEPARATOR = /[^\s,:]/g;
const STRUCTURE = /["[\]{}]/g;
const SCALAR_END = /[\s,\]}]/g;

/** The source text of the value at `path`, if there is one. */
export function sourceAt(text: string, path: Path): string | undefined {
  const span = locate(text, path);
  return span && text.slice(...span);
}

/** `text` with the value at `path` replaced by the JSON `source`; unchanged if there is none. */
export function replaceAt(text: string, path: Path, source: string): string {
  const span = locate(text, path);
  return span ? text.slice(0, span[0]) + source + text.slice(span[1]) : text;
}

/** The source text of each element of an array, or of an object's keys and values in turn. */
export function elementsOf(text: string): string[] {
  return childrenOf(text, search(NOT_SEPARATOR, text, 0)).map((span) => text.slice(...span));
}

function locate(text: string, path: Path): Span | undefined {
  let span: Span | undefined = [search(NOT_SEPARATOR, text, 0), text.length];
  for (const key of path) span = span && memberOf(text, span[0], key);
  return span;
}

function memberOf(text: string, start: number, key: string): Span | undefined {
  if (text[start] !== "{") return undefined;
  const children = childrenOf(text, start);
  // The last of duplicate keys wins, as in `JSON.parse`.
  for (let index = children.length - 2; index >= 0; index -= 2) {
    const quoted = text.slice(...children[index]);
    const name = quoted.includes("\\") ? JSON.parse(quoted) : quoted.slice(1, -1);
    if (name === key) return children[index + 1];
  }
}

/** An array's elements, or an object's keys and values in turn. */
function childrenOf(text: string, open: number): Span[] {
  const spans: Span[] = [];
  let at = search(NOT_SEPARATOR, text, open + 1);
  while (text[at] !== "}" && text[at] !== "]") {
    const end = valueEnd(text, at);
    spans.push([at, end]);
    at = search(NOT_SEPARATOR, text, end);
  }
  return spans;
}

function valueEnd(text: string, start: number): number {
  if (text[start] === '"') return stringEnd(text, start);
  if (text[start] !== "{" && text[start] !== "[") return search(SCALAR_END, text, start);
  let at = start + 1;
  for (let depth = 1; depth > 0;) {
    at = search(STRUCTURE, text, at);
    const mark = text[at];
    if (mark !== '"') depth += mark === "{" || mark === "[" ? 1 : -1;
    at = mark === '"' ? stringEnd(text, at) : at + 1;
  }
  return at;
}

function stringEnd(text: string, open: number): number {
  for (let quote = text.indexOf('"', open + 1);; quote = text.indexOf('"', quote + 1)) {
    let escapes = 0;
    while (text.charCodeAt(quote - escapes - 1) === BACKSLASH) escapes++;
    if (escapes % 2 === 0) return quote + 1;
  }
}

/** The index of the next character that `pattern` matches. */
function search(pattern: RegExp, text: string, from: number): number {
  pattern.lastIndex = from;
  if (!pattern.test(text)) throw new SyntaxError("The JSON text ends early");
  return pattern.lastIndex - 1;
}
