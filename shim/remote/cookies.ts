/** Returns the cookies by which a load balancer keeps a session on one server. */
import type { CookieJar } from "tough-cookie";
import { type Http, withHeaders } from "../../mcp/client/http.ts";

/** Each origin has a jar of its own, in memory. The library loads when the first cookie comes. */
export function withCookies(http: Http): Http {
  const jars = new Map<string, Promise<CookieJar>>();
  return async (url, request) => {
    const held = jars.has(url.origin) &&
      (await jars.get(url.origin)!).getCookieStringSync(url.href);
    if (held) {
      const cookie = [request.headers.cookie, held].filter(Boolean).join("; ");
      request = withHeaders(request, { cookie });
    }
    const response = await http(url, request);
    for (const cookie of response.headers.getSetCookie()) {
      const stored = (jars.get(url.origin) ?? newJar()).then((jar) => {
        jar.setCookieSync(cookie, url.href, { ignoreError: true });
        return jar;
      });
      jars.set(url.origin, stored);
    }
    return response;
  };
}

async function newJar(): Promise<CookieJar> {
  const { CookieJar } = await import("tough-cookie");
  return new CookieJar(undefined, { rejectPublicSuffixes: false });
}
