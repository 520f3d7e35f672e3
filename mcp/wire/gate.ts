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
