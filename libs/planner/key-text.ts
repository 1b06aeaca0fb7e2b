const usualBytes = 1 << 14;

/** Gathers a key in one buffer. Hundreds of short strings would cost more to join than to make. */
export class KeyText {
  #bytes = Buffer.allocUnsafeSlow(usualBytes);
  #length = 0;

  mark(code: number): void {
    if (this.#length === this.#bytes.length) this.#grow();
    this.#bytes[this.#length++] = code;
  }

  /** Seven bits at a time. */
  number(value: number): void {
    let rest = value;
    for (; rest > 127; rest >>>= 7) this.mark(rest | 128);
    this.mark(rest);
  }

  /** Any text, after its length. */
  text(text: string): void {
    this.number(text.length);
    for (let index = 0; index < text.length; index++) this.number(text.charCodeAt(index));
  }

  /** Gives the key, and starts the next. */
  take(): string {
    const key = this.#bytes.toString('latin1', 0, this.#length);
    if (this.#length > usualBytes) this.#bytes = Buffer.allocUnsafeSlow(usualBytes);
    this.#length = 0;
    return key;
  }

  #grow(): void {
    this.#bytes = Buffer.concat([this.#bytes], 2 * this.#length);
  }
}
