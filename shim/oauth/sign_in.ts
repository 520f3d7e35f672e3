import type { Link } from "../link/link.ts";
import type { Token, TokenEvent } from "./protocol.ts";

/** A sign-in under way. It belongs to the daemon, and outlasts whichever callers wait for it. */
export class SignIn {
  readonly token: Promise<Token>;
  readonly #url: string;
  /** Resolves, after each caller that was asked to open the page, with whether one has. */
  #opened = Promise.resolve(false);

  constructor(url: URL, token: Promise<Token>) {
    this.#url = url.href;
    this.token = token;
  }

  /** Callers are asked in turn to open the page, until one does. One that `insists` always is. */
  join(link: Link, insists: boolean): Promise<Token> {
    link.control({ signIn: this.#url } satisfies TokenEvent);
    this.#opened = this.#opened.then((opened) => {
      if (opened && !insists) return true;
      link.control({ open: this.#url } satisfies TokenEvent);
      return link.next().then(() => true, () => opened);
    });
    return this.token;
  }
}
