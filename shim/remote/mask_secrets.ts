/** Servers quote a bad key or URL in their refusals, and those end up in logs and bug reports. */
import type { Http } from "../../mcp/client/http.ts";
import { readBrief, withBody } from "../../mcp/client/http_body.ts";

/** A shorter value is no secret, and may well be an ordinary word of the message. */
const MIN_SECRET_CHARACTERS = 8;
const PUBLIC_HEADER = /^(accept|content-type|mcp-(?!session-id).*)$/;

/** Masks the request's header and query values in the body of an error response. */
export function maskSecrets(http: Http): Http {
  return async (url, request) => {
    const response = await http(url, request);
    if (response.status < 400) return response;
    const values = Object.entries(request.headers)
      .flatMap(([name, value]) => PUBLIC_HEADER.test(name) ? [] : value.split(" "));
    let body = await readBrief(response);
    for (const secret of [url.search, ...url.searchParams.values(), ...values]) {
      if (secret.length >= MIN_SECRET_CHARACTERS) body = body.replaceAll(secret, "***");
    }
    return withBody(response, body);
  };
}
