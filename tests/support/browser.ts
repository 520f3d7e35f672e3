/**
 * A user who approves every sign-in at once: visits the URL, and follows its redirects.
 * Given a file first, it only appends the URL to that, and leaves the visit to a test.
 */
const [url, file] = Deno.args.toReversed();
if (file) Deno.writeTextFileSync(file, `${url}\n`, { append: true });
else await (await fetch(url)).text();
