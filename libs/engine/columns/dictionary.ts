import { memoize } from '#common';

/** What one entry costs on the JavaScript heap beside its characters. */
const entryOverheadBytes = 64;

let nextId = 0;

/** Gives each distinct byte string a code. It only grows, so codes agree across parts. */
export class Dictionary {
  readonly id = nextId++;
  readonly strings: string[] = [];
  bytes = 0;
  /** The cache's account of it. */
  readonly use = { series: 0, bytesCharged: 0 };
  readonly #codes = new Map<string, number>();
  #sorted: readonly number[] = [];

  get size(): number {
    return this.strings.length;
  }

  /** A column of NULLs has a code before its dictionary has a string for it. That reads as empty. */
  at(code: number): string {
    return this.strings[code] ?? '';
  }

  intern(text: string): number {
    return memoize(this.#codes, text, () => {
      this.bytes += text.length + entryOverheadBytes;
      return this.strings.push(text) - 1;
    });
  }

  find(text: string): number | undefined {
    return this.#codes.get(text);
  }

  /** All codes, in the byte order of their strings. */
  sortedCodes(): readonly number[] {
    const { strings } = this;
    if (this.#sorted.length !== strings.length) {
      this.#sorted = [...strings.keys()].sort((a, b) => ((strings[a] as string) < (strings[b] as string) ? -1 : 1));
    }
    return this.#sorted;
  }
}
