/** How many rows a cuboid would have, from a sample of the cube's joined rows. */
import { groupBy, memoize, present } from '#common';
import { type Mask, maskOf, placesOf } from './lattice.ts';

/** Random rows from a few windows, each of which is a run of consecutive rows of the fact table. */
export interface Sample {
  /** For each expression, a hash of its value in each row. */
  readonly columns: readonly Int32Array[];
  /** For each row, twice its window's number, and one more in the second half. */
  readonly halves: Uint8Array;
  /** The share of the windows' rows that was taken. */
  readonly rate: number;
  /** The share of the table that lies in the windows. */
  readonly coverage: number;
}

export interface GroupCount {
  readonly rows: number;
  /** 1 if the rows of a group lie together, as in a table that is sorted by it, and 0 if they are all over. */
  readonly clustering: number;
}

export interface Estimates {
  /** Those that the joins and the filter leave. */
  readonly rawRows: number;
  groupsOf(columns: Mask): GroupCount;
  /** The columns whose values follow from this one's, as a month from its day. */
  dependentsOf(place: number): Mask;
}

/** With no sample, nothing can be said to be smaller than the raw rows. */
export const blindEstimates = (rawRows: number): Estimates => ({
  rawRows,
  groupsOf: (columns) => ({ rows: columns === 0n ? Math.min(rawRows, 1) : rawRows, clustering: 1 }),
  dependentsOf: () => 0n,
});

/** How many groups the sample has one row of, two, and three. */
type Rarities = Readonly<Record<'once' | 'twice' | 'thrice', number>>;

/**
 * The groups that a sample has missed, by Fisher's model of unseen species: their sizes follow a gamma distribution.
 * `spread` is 0 if they are all of one size, and near 1 under a power law, where new groups never stop coming.
 */
function unseenGroups({ once, twice, thrice }: Rarities, rate: number): number {
  const rest = 1 / rate - 1;
  if (once === 0 || twice === 0) return once * rest;
  const first = (2 * twice) / once;
  // A few triples can be chance.
  const second = (3 * (thrice - Math.sqrt(thrice) - 1)) / twice;
  const spread = Math.min(Math.max(second - first, 1e-9), 1);
  const shape = first / spread - 1 || Number.EPSILON;
  return (once * -Math.expm1(-shape * Math.log1p(spread * rest))) / (shape * spread);
}

export class SampleEstimates implements Estimates {
  readonly rawRows: number;
  readonly #sample: Sample;
  /** The chance that two random rows are of one window. */
  readonly #sameWindow: number;
  readonly #counts = new Map<Mask, GroupCount>();
  readonly #dependents = new Map<number, Mask>();
  readonly #keys: Int32Array;
  readonly #slots: Int32Array;
  readonly #firsts: Int32Array;

  constructor(sample: Sample) {
    const { halves, rate, coverage } = sample;
    this.#sample = sample;
    this.rawRows = halves.length / rate / coverage;
    const windows = [...groupBy(halves, (half) => half >> 1).values()];
    this.#sameWindow = windows.reduce((sum, { length }) => sum + (length / halves.length) ** 2, 0);
    this.#keys = new Int32Array(halves.length);
    this.#firsts = new Int32Array(halves.length);
    this.#slots = new Int32Array(2 ** Math.ceil(Math.log2(4 * halves.length + 1)));
  }

  groupsOf(columns: Mask): GroupCount {
    return memoize(this.#counts, columns, () => this.#count(this.#firstRows(columns)));
  }

  dependentsOf(place: number): Mask {
    return memoize(this.#dependents, place, () => {
      const firsts = this.#firstRows(maskOf([place]));
      // Where few values come twice, everything seems to follow.
      if (firsts.filter((first, row) => first === row).length > firsts.length / 2) return 0n;
      const follows = (column: Int32Array) => {
        let row = 0;
        while (row < firsts.length && column[row] === column[firsts[row] as number]) row++;
        return row === firsts.length;
      };
      return maskOf(this.#sample.columns.flatMap((column, other) => (follows(column) ? other : [])));
    });
  }

  /** For each row, the first one of its group. The next call overwrites it. */
  #firstRows(columns: Mask): Int32Array {
    const [keys, slots, firsts] = [this.#keys.fill(0), this.#slots.fill(-1), this.#firsts];
    for (const place of placesOf(columns)) {
      const column = present(this.#sample.columns[place]);
      for (let row = 0; row < keys.length; row++)
        keys[row] = Math.imul(keys[row] as number, 31) + (column[row] as number);
    }
    const last = slots.length - 1;
    for (let row = 0; row < keys.length; row++) {
      const key = keys[row] as number;
      let slot = (key ^ (key >>> 15)) & last;
      while (slots[slot] !== -1 && keys[slots[slot] as number] !== key) slot = (slot + 1) & last;
      if (slots[slot] === -1) slots[slot] = row;
      firsts[row] = slots[slot] as number;
    }
    return firsts;
  }

  #tally(firsts: Int32Array) {
    const { halves } = this.#sample;
    const [sizes, places] = [this.#keys.fill(0), this.#slots.fill(0, 0, firsts.length)];
    for (let row = 0; row < firsts.length; row++) {
      const first = firsts[row] as number;
      sizes[first] = (sizes[first] as number) + 1;
      places[first] = (places[first] as number) | (1 << (halves[row] as number));
    }
    const tally = { seen: 0, once: 0, twice: 0, thrice: 0, inOneWindow: 0, byChance: 0, inOneHalf: 0 };
    for (let row = 0; row < firsts.length; row++) {
      const size = sizes[row] as number;
      if (size === 0) continue;
      const half = halves[row] as number;
      tally.seen++;
      if (places[row] === 1 << half) tally.inOneHalf++;
      if (size === 1) tally.once++;
      else {
        if (size === 2) tally.twice++;
        if (size === 3) tally.thrice++;
        if (((places[row] as number) & ~(3 << (half & ~1))) === 0) tally.inOneWindow++;
        tally.byChance += size === 2 ? this.#sameWindow : this.#sameWindow ** (size - 1);
      }
    }
    return tally;
  }

  #count(firsts: Int32Array): GroupCount {
    const { rate, coverage } = this.#sample;
    const tally = this.#tally(firsts);
    const { seen, once, inOneWindow, byChance, inOneHalf } = tally;
    if (seen === 0) return { rows: 0, clustering: 1 };
    const repeated = seen - once;
    const clustering = repeated > byChance ? Math.max(0, (inOneWindow - byChance) / (repeated - byChance)) : 1;
    const ifScattered = seen + unseenGroups(tally, rate * coverage);
    // Groups that lie together are new in every window, unless they outlast it. Then few end within one.
    const growth = Math.max(coverage ** -0.5, inOneHalf / seen / coverage);
    const ifTogether = (seen + unseenGroups(tally, rate)) * growth;
    return { rows: Math.min(this.rawRows, ifScattered ** (1 - clustering) * ifTogether ** clustering), clustering };
  }
}
