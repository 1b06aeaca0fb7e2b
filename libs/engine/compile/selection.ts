/** Lists of what passed a filter in one batch. They are written without branches, which would often be mispredicted. */
import { vectorRows } from '../columns/vector.ts';
import { get, i32, indexed, type Locals, set, whileBelow } from './wat.ts';

/** Sets bytes of the frame aside, and returns their address. */
type Reserve = (bytes: number) => string;

/** Runs `body` with `$row` set to each of the first `count` in a list. */
const eachRow = (rows: string, index: string, count: string, body: string) =>
  set(index, i32(0)) +
  whileBelow(index, count, 1, set('$row', `(i32.load16_u ${indexed(rows, get(index), 2)})`) + body);

/** The vectors in which some row passed: the first row of each, and its mask. */
export class VectorList {
  /** Of the vector that `each` is at. */
  readonly mask: string;
  readonly #rows: string;
  readonly #masks: string;
  readonly #locals: Record<'size' | 'index' | 'end' | 'sum', string>;
  readonly #spare: string;

  constructor(locals: Locals, reserve: Reserve, rowsMax: number) {
    this.#masks = reserve(rowsMax);
    this.#rows = reserve((2 * rowsMax) / vectorRows);
    this.#locals = {
      size: locals.add('i32'),
      index: locals.add('i32'),
      end: locals.add('i32'),
      sum: locals.add('i32'),
    };
    this.#spare = reserve(16);
    this.mask = `(v128.load ${indexed(this.#masks, get(this.#locals.index), vectorRows)})`;
  }

  add(mask: string): string {
    const { size } = this.#locals;
    return `(v128.store ${indexed(this.#masks, get(size), vectorRows)} ${mask})
      (i32.store16 ${indexed(this.#rows, get(size), 2)} (local.get $row))
      ${set(size, `(i32.add ${get(size)} (v128.any_true ${mask}))`)}`;
  }

  /** Reads a byte at each address for every vector. In so short a loop, many reads from memory are under way at once. */
  touch(addresses: readonly string[]): string {
    const { size, index, sum } = this.#locals;
    const reads = addresses.map((address) => set(sum, `(i32.add ${get(sum)} (i32.load8_u ${address}))`));
    // The sum is stored only so that the reads are not optimised away.
    return `${eachRow(this.#rows, index, get(size), reads.join(' '))} (i32.store ${this.#spare} ${get(sum)})`;
  }

  /** Empties the list, and runs `body` with `$row` set for each vector that it had. The body may add it again. */
  each(body: string): string {
    const { size, index, end } = this.#locals;
    return set(end, get(size)) + set(size, i32(0)) + eachRow(this.#rows, index, get(end), body);
  }
}

export class RowList {
  readonly #rows: string;
  readonly #locals: Record<'size' | 'index' | 'end' | 'bits', string>;

  constructor(locals: Locals, reserve: Reserve, rowsMax: number) {
    this.#rows = reserve(2 * rowsMax);
    this.#locals = {
      size: locals.add('i32'),
      index: locals.add('i32'),
      end: locals.add('i32'),
      bits: locals.add('i32'),
    };
  }

  /** Adds the rows of the vector at `$row`, eight at a time. */
  add(mask: string): string {
    const { size, bits } = this.#locals;
    const addEight = (first: number) => {
      const byte = `(i32.and (i32.shr_u ${get(bits)} ${i32(first)}) ${i32(255)})`;
      const positions = `(v128.load8x8_u ${indexed('(global.get $setBits)', byte, 8)})`;
      return `(v128.store ${indexed(this.#rows, get(size), 2)}
          (i16x8.add ${positions} (i16x8.splat (i32.add (local.get $row) ${i32(first)}))))
        ${set(size, `(i32.add ${get(size)} (i32.popcnt ${byte}))`)}`;
    };
    return set(bits, `(i8x16.bitmask ${mask})`) + addEight(0) + addEight(8);
  }

  get size(): string {
    return get(this.#locals.size);
  }

  /** Within `filter`, adds the row again if `passes` is 1. */
  keepIf(passes: string): string {
    const { size } = this.#locals;
    return `(i32.store16 ${indexed(this.#rows, get(size), 2)} (local.get $row)) ${set(size, `(i32.add ${get(size)} ${passes})`)}`;
  }

  /** Empties the list, and runs `body` for each row that it had. */
  filter(body: string): string {
    const { size, index, end } = this.#locals;
    return set(end, get(size)) + set(size, i32(0)) + eachRow(this.#rows, index, get(end), body);
  }

  each(body: string): string {
    return eachRow(this.#rows, this.#locals.index, this.size, body);
  }
}
