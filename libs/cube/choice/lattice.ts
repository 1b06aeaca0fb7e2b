/** Sets of dimensions, and those of them that an aggregation group allows. */
import type { Group, Places } from './rules.ts';

/** A bit for each dimension's place. */
export type Mask = bigint;

export const maskOf = (places: Places): Mask => places.reduce((mask, place) => mask | (1n << BigInt(place)), 0n);

export const placesOf = (mask: Mask): number[] =>
  [...mask.toString(2)].reverse().flatMap((bit, place) => (bit === '1' ? place : []));

export const contains = (outer: Mask, inner: Mask) => (outer & inner) === inner;

/** The cuboids of one group. None of them is without dimensions. */
export class Lattice {
  readonly bottom: Mask;
  readonly top: Mask;
  /** For each chain, its first level, its first two, and so on. */
  readonly #prefixes: readonly (readonly Mask[])[];

  constructor({ mandatory, chains }: Group) {
    this.bottom = maskOf(mandatory);
    this.top = this.bottom | maskOf(chains.flat(2));
    this.#prefixes = chains.map((levels) => levels.map((_, last) => maskOf(levels.slice(0, last + 1).flat())));
  }

  get size(): number {
    return this.#prefixes.reduce((product, { length }) => product * (length + 1), 1) - Number(this.bottom === 0n);
  }

  /** Look at `size` first. */
  all(): Mask[] {
    const grown = (masks: Mask[], prefixes: readonly Mask[]) =>
      masks.flatMap((mask) => [mask, ...prefixes.map((prefix) => mask | prefix)]);
    return this.#prefixes.reduce(grown, [this.bottom]).filter((mask) => mask !== 0n);
  }

  /** The least cuboid that has all those of these dimensions which are in the group. */
  around(mask: Mask): Mask {
    return this.#prefixes.reduce((found, prefixes) => {
      const wanted = mask & (prefixes.at(-1) ?? 0n);
      return wanted === 0n ? found : found | (prefixes.find((prefix) => contains(prefix, wanted)) ?? 0n);
    }, this.bottom);
  }

  has(mask: Mask): boolean {
    return mask !== 0n && this.around(mask) === mask;
  }
}
