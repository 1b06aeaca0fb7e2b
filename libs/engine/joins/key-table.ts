/** Finds the row of a joined table that has a key. */
import { present } from '#common';
import { Declined, decline } from '#planner';
import type { Assembled } from '../columns/assemble.ts';
import type { Dictionary } from '../columns/dictionary.ts';
import type { HeapDictionary } from '../columns/heap-dictionary.ts';

/** What is known of one side of an equality before its values are. */
export interface KeySide {
  readonly min: number;
  readonly max: number;
  readonly isUnsigned: boolean;
  readonly dictionary?: Dictionary;
}

/** Keys as columns of 32-bit words. A row that is `skipped` matches nothing. */
export interface Keys {
  readonly words: readonly Int32Array[];
  readonly skipped?: Uint8Array;
}

export const repeatedKey = 'a row can have several matches in a joined table';

export class RepeatedKey extends Declined {
  constructor() {
    super(repeatedKey);
  }
}

/** The code of the same string in another column, or -1. */
export const translated = (code: number, from: Dictionary, to: Dictionary) =>
  from === to ? code : ((to as HeapDictionary).translate(from as HeapDictionary, code) ?? -1);

function wordsOf({ values }: Assembled, isWide: boolean): Int32Array[] {
  if (values.BYTES_PER_ELEMENT < 8) {
    const low = new Int32Array(values as ArrayLike<number>);
    return !isWide
      ? [low]
      : [low, values instanceof Uint32Array ? new Int32Array(low.length) : low.map((it) => it >> 31)];
  }
  const halves = new Int32Array(values.buffer, values.byteOffset, 2 * values.length);
  return (isWide ? [0, 1] : [0]).map((half) => {
    const words = new Int32Array(values.length);
    for (let row = 0; row < words.length; row++) words[row] = halves[2 * row + half] as number;
    return words;
  });
}

/** Brings both sides of an equality to the same words. */
export class KeyCoder {
  readonly #isWide: boolean;
  readonly #own: Dictionary | undefined;
  readonly #probing: Dictionary | undefined;
  /** By the probe's code, the own code plus two. Zero is not yet known. */
  #codes: Int32Array | undefined;

  constructor(own: KeySide, probe: KeySide) {
    const [min, max] = [Math.min(own.min, probe.min), Math.max(own.max, probe.max)];
    if (min < 0 && [own, probe].some((side) => side.isUnsigned && side.max >= 2 ** 63))
      decline('it joins negative integers with ones past 2^63');
    this.#isWide = max - min >= 2 ** 32;
    this.#own = own.dictionary;
    this.#probing = probe.dictionary;
  }

  own(column: Assembled): Int32Array[] {
    return wordsOf(column, this.#isWide);
  }

  probe(column: Assembled): Int32Array[] {
    const words = wordsOf(column, this.#isWide);
    const [own, probing] = [this.#own, this.#probing];
    if (!own || !probing || own === probing) return words;
    this.#codes ??= new Int32Array(probing.size + 1);
    const [known, codes] = [this.#codes, present(words[0])];
    for (let row = 0; row < codes.length; row++) {
      const code = codes[row] as number;
      known[code] ||= translated(code, probing, own) + 2;
      codes[row] = (known[code] as number) - 2;
    }
    return words;
  }
}

/** An array of this many slots for each row is still cheaper than hashing. */
const slotsPerRowMax = 16;

export class KeyTable {
  readonly #own: readonly Int32Array[];
  readonly #rows: number;
  /** A row plus one, or zero. */
  readonly #slots: Int32Array;
  /** Set if a key's slot is its distance from this. */
  readonly #first: number | undefined;
  readonly #seed = (Math.random() * 2 ** 32) | 0;

  constructor({ words, skipped }: Keys, rows: number, mayRepeat: boolean) {
    this.#own = words;
    this.#rows = rows;
    const leading = present(words[0]);
    let [min, max] = [leading[0] as number, leading[0] as number];
    for (let row = 0; row < rows; row++) {
      min = Math.min(min, leading[row] as number);
      max = Math.max(max, leading[row] as number);
    }
    const isDense = words.length === 1 && max - min <= slotsPerRowMax * rows + 65_536;
    this.#first = isDense ? min : undefined;
    const slots = new Int32Array(isDense ? max - min + 1 : 2 ** Math.ceil(Math.log2(2 * rows + 2)));
    this.#slots = slots;
    for (let row = 0; row < rows; row++) {
      if (skipped?.[row]) continue;
      const slot = isDense ? (leading[row] as number) - min : this.#slotOf(words, row);
      if (slots[slot] === 0) slots[slot] = row + 1;
      else if (!mayRepeat) throw new RepeatedKey();
    }
  }

  /** For each key its row, or the number of rows if there is none. */
  find({ words, skipped }: Keys): Int32Array<ArrayBuffer> {
    const [slots, first, none, leading] = [this.#slots, this.#first, this.#rows, present(words[0])];
    const found = new Int32Array(leading.length);
    for (let row = 0; row < found.length; row++) {
      const slot = first === undefined ? this.#slotOf(words, row) : (leading[row] as number) - first;
      const held = slot >= 0 && slot < slots.length && !skipped?.[row] ? (slots[slot] as number) : 0;
      found[row] = held === 0 ? none : held - 1;
    }
    return found;
  }

  /** The slot that holds the key, or the empty one where it would go. */
  #slotOf(words: readonly Int32Array[], row: number): number {
    const [slots, own] = [this.#slots, this.#own];
    let hash = this.#seed;
    for (let at = 0; at < words.length; at++) {
      hash = Math.imul(hash ^ ((words[at] as Int32Array)[row] as number), 0x9e3779b1);
      hash ^= hash >>> 15;
    }
    for (let slot = hash & (slots.length - 1); ; slot = (slot + 1) & (slots.length - 1)) {
      const held = slots[slot] as number;
      if (held === 0) return slot;
      let at = 0;
      while (at < words.length && (own[at] as Int32Array)[held - 1] === (words[at] as Int32Array)[row]) at++;
      if (at === words.length) return slot;
    }
  }
}
