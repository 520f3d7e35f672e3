/** How an HTTP request fails, by what the failure proves. */
import { Loss, type LossOptions, messageOf } from "../wire/channel.ts";
import { MAX_FRAME_BYTES, overLimit } from "../wire/frame.ts";

/** An HTTP request that the server provably did not act on. */
export class Unsent extends Error {
  override readonly name: string = "Unsent";
  readonly advice: Pick<LossOptions, "next" | "retryAfterMs">;

  constructor(message: string, options: Omit<LossOptions, "unsent"> = {}) {
    super(message, options);
    this.advice = { next: options.next, retryAfterMs: options.retryAfterMs };
  }

  /** The loss of a channel, which hands back `unsent`. */
  toLoss(unsent: LossOptions["unsent"]): Loss {
    return new Loss(this.message, { ...this.advice, unsent, cause: this });
  }
}

/** The URL does not speak the transport that was tried. */
export class WrongTransport extends Unsent {
  override readonly name = "WrongTransport";
}

/** The server no longer knows the session. */
export class SessionEnded extends Unsent {
  override readonly name = "SessionEnded";
}

export class TooLarge extends Error {
  override readonly name = "TooLarge";

  constructor(limit = MAX_FRAME_BYTES) {
    super(overLimit(limit));
  }
}

/** A failed request or read, by its host and true cause. Not by its URL, which may hold a key. */
export function explain(error: unknown, url: URL): Error {
  if (error instanceof Unsent || error instanceof TooLarge) return error;
  return new Error(`The connection to ${url.host} failed: ${messageOf(error)}`, { cause: error });
}
