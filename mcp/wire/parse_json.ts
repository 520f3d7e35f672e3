/**
 * `JSON.parse`, except that a very long string is only checked, and is decoded when it is first
 * read. A large message is mostly one such string, which a relay never reads; the copy that parsing
 * makes of it would double the memory that it takes.
 */

const LONG = 128 * 1024;
/** A text with more strings, or more outside its long ones, has little to gain. */
const MAX_STRINGS = 1000;
const MAX_SKELETON = 256 * 1024;
/** Bounded, because the engine keeps a record of each repetition. */
// deno-lint-ignore no-control-regex
const CONTENT = /(?:[^"\\\x00-\x1f]+|\\["\\/bfnrt]|\\u[\da-fA-F]{4}){1,1000}/y;

export function parseJson(text: string): unknown {
  if (text.length < LONG) return JSON.parse(text);
  /** Each long string's source, by the unguessable mark that stands in for it. */
  const sources = new Map<unknown, string>();
  let skeleton = "";
  let copied = 0;
  for (
    let count = 0, at = 0, open;
    count < MAX_STRINGS && (open = text.indexOf('"', at)) >= 0;
    count++
  ) {
    at = CONTENT.lastIndex = open + 1;
    while (CONTENT.test(text)) at = CONTENT.lastIndex;
    if (text[at++] !== '"') break;
    // What follows a key is a colon, perhaps after white space.
    if (at - open < LONG || !",]}".includes(text[at])) continue;
    const mark = `${Math.random()}${Math.random()}`;
    sources.set(mark, text.slice(open, at));
    skeleton += `${text.slice(copied, open)}"${mark}"`;
    copied = at;
  }
  // The engine holds on to the last text that matched.
  CONTENT.lastIndex = 0;
  CONTENT.test(" ");
  if (!copied || skeleton.length + text.length - copied > MAX_SKELETON) return JSON.parse(text);
  return restore(JSON.parse(skeleton + text.slice(copied)), sources);
}

function restore(root: object, sources: ReadonlyMap<unknown, string>): object {
  for (const holders = [root]; holders.length;) {
    const holder = holders.pop()!;
    for (const [key, value] of Object.entries(holder)) {
      const source = sources.get(value);
      if (source) defineLazily(holder, key, source);
      else if (value instanceof Object) holders.push(value);
    }
  }
  return root;
}

function defineLazily(holder: object, key: string, source: string): void {
  const set = (
    value: unknown,
  ): unknown => (Object.defineProperty(holder, key, { value, writable: true }), value);
  Object.defineProperty(holder, key, { get: () => set(JSON.parse(source)), set });
}
