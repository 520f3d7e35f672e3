import { type Fields, type ResponseFrame, rewrite } from "../wire/frame.ts";
import { sourceAt } from "../wire/json_text.ts";
import { LISTS } from "../wire/protocol.ts";

const MAX_PAGES = 200;
const MAX_CHARACTERS = 32 * 1024 * 1024;

/**
 * Fetches every page of a list and joins them, since a cursor means nothing to another process.
 * Gives nothing for a list that is malformed or beyond the limits.
 */
export async function wholeList(
  method: string,
  ask: (params: Fields) => Promise<ResponseFrame>,
): Promise<ResponseFrame | undefined> {
  const path = ["result", LISTS.get(method)!.member];
  const items: string[] = [];
  let cursor: unknown;
  for (let pages = 0, size = 0; pages < MAX_PAGES && size < MAX_CHARACTERS; pages++) {
    const page = await ask({ cursor });
    if (page.message.error) return pages === 0 ? page : undefined;
    const source = sourceAt(page.text, path);
    if (source?.[0] !== "[") return undefined;
    items.push(source.slice(1, -1).trim());
    size += source.length;
    cursor = page.message.result?.nextCursor;
    if (!cursor) return rewrite(page, path, `[${items.filter(Boolean).join(",")}]`);
  }
}
