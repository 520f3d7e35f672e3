/** A timer that is set for longer fires at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Lets any number of tasks wait for the next time that something changes. */
export class Gate {
  #opened?: Promise<void>;
  #open?: () => void;

  /** Resolves at the next {@link Gate.open}. */
  wait(): Promise<void> {
    return this.#opened ??= new Promise((resolve) => (this.#open = resolve));
  }

  open(): void {
    this.#open?.();
    this.#opened = this.#open = undefined;
  }
}

/** Whether `work` settles within `ms`. Leaves no timer behind. */
export async function settlesWithin(ms: number, work: Promise<unknown>): Promise<boolean> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const late = new Promise<boolean>((resolve) => (timer = setTimeout(resolve, ms, false)));
  const settled = await Promise.race([work.then(() => true, () => true), late]);
  clearTimeout(timer);
  return settled;
}
