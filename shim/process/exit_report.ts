const TAIL_CHARACTERS = 1500;

/** Remembers the end of a process's stderr, to explain its exit. */
export class ExitReport {
  #tail = "";

  add(text: string): void {
    this.#tail = (this.#tail + text).slice(-TAIL_CHARACTERS);
  }

  describe(subject: string, { code, signal }: Deno.CommandStatus): string {
    const how = signal ? `was killed by ${signal}` : `exited with status ${code}`;
    const tail = this.#tail.trim();
    return `${subject} ${how}${tail ? `. Its stderr ends:\n${tail}` : ""}`;
  }
}
