import { memoize } from '#common';

/** Gives each distinct byte string a code. It only grows, so codes agree across parts. */
export interface Dictionary {
  readonly id: number;
  readonly size: number;
  readonly bytes: number;
  /** The cache's account of it. */
  readonly use: { series: number };
  /** A column of NULLs has a code before its dictionary has a string for it. That reads as empty. */
  at(code: number): string;
  find(text: string): number | undefined;
  intern(text: string): number;
}

let nextId = 0;
export const newDictionaryId = () => nextId++;

/** A few strings outside the heap: the constants of an expression, or a copy on another thread. */
export class ListedDictionary implements Dictionary {
  readonly id = newDictionaryId();
  readonly use = { series: 0 };
  bytes = 0;
  /** Whether its codes are in the byte order of their strings. */
  isSorted = true;
  readonly strings: string[] = [];
  readonly #codes = new Map<string, number>();

  constructor(strings: Iterable<string>) {
    for (const text of strings) this.intern(text);
  }

  get size(): number {
    return this.strings.length;
  }

  at(code: number): string {
    return this.strings[code] ?? '';
  }

  find(text: string): number | undefined {
    return this.#codes.get(text);
  }

  intern(text: string): number {
    return memoize(this.#codes, text, () => {
      this.bytes += text.length;
      this.isSorted &&= (this.strings.at(-1) ?? '') <= text;
      return this.strings.push(text) - 1;
    });
  }
}
