/** The answers to list requests, which come in pages. */
import { type Fields, type ResponseFrame, rewrite } from "./frame.ts";
import { elementsOf, sourceAt } from "./json_text.ts";

/** A server whose cursor never ends must not be asked for ever. */
const MAX_PAGES = 200;

/** Asks for one page after another. It ends at the last, at an error, or where `ask` has no answer. */
export async function* pagesOf(
  ask: (params: Fields) => Promise<ResponseFrame | undefined>,
): AsyncGenerator<ResponseFrame> {
  for (let count = 0, cursor: unknown; count < MAX_PAGES && (cursor || !count); count++) {
    const page = await ask({ cursor });
    if (page) yield page;
    cursor = page?.message.result?.nextCursor;
  }
}

/** `page` with only those items of its list `member` that `wanted` picks, each as it was written. */
export function keepItems(
  page: ResponseFrame,
  member: string,
  wanted: (item: Fields | null) => boolean,
): ResponseFrame {
  const [path, items] = [["result", member], page.message.result?.[member]];
  const verdicts = Array.isArray(items) ? items.map(wanted) : [];
  if (!verdicts.includes(false)) return page;
  const kept = elementsOf(sourceAt(page.text, path)!).filter((_, index) => verdicts[index]);
  return rewrite(page, path, `[${kept.join(",")}]`);
}
