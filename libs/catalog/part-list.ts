import { memoize } from '#common';
import type { Part, Table } from './model.ts';

const searchesMax = 64;

/** A list's parts by id. An edit hands its index on to the new list, so a chain of edits builds it once. */
const indexes = new WeakMap<readonly unknown[], Map<string, unknown>>();

export const everyPartOf = ({ parts, detachedParts }: Table) => (detachedParts ? [...parts, ...detachedParts] : parts);

/** Edits to one table's parts, or to a cube's pieces. Each costs only its own size, and `finish` copies the list once for all of them. */
export class PartList<Item extends { readonly id: string } = Part> {
  readonly #base: readonly Item[];
  readonly #appended: Item[] = [];
  /** What stands in a removed part's place. A merge's inputs share one array, which the first of them takes. */
  readonly #successors = new Map<Item, readonly Item[]>();
  /** By id; undefined for a removed part. */
  readonly #edits = new Map<string, Item | undefined>();

  constructor(base: readonly Item[]) {
    this.#base = base;
  }

  find(id: string): Item | undefined {
    return (this.#edits.has(id) ? this.#edits : this.#index()).get(id);
  }

  replace(inputs: readonly Item[], outputs: readonly Item[]): void {
    for (const part of inputs) {
      this.#successors.set(part, outputs);
      this.#edits.set(part.id, undefined);
    }
    for (const part of outputs) {
      if (inputs.length === 0) this.#appended.push(part);
      this.#edits.set(part.id, part);
    }
  }

  finish(): readonly Item[] {
    const all = this.#base.concat(this.#appended);
    const parts = this.#successors.size === 0 ? all : this.#substitute(all);
    const index = this.#index();
    for (const [id, part] of this.#edits) {
      if (part) index.set(id, part);
      else index.delete(id);
    }
    indexes.delete(this.#base);
    indexes.set(parts, index);
    return parts;
  }

  #substitute(all: Item[]): Item[] {
    // Most merges are of a few recent parts, and a search by identity is far cheaper than a lookup for each part.
    const positions =
      this.#successors.size > searchesMax ? [0] : [...this.#successors.keys()].map((it) => all.lastIndexOf(it));
    const pending = all.splice(Math.min(...positions.filter((position) => position >= 0))).reverse();
    const taken = new Set<readonly Item[]>();
    for (let part = pending.pop(); part; part = pending.pop()) {
      const successors = this.#successors.get(part);
      if (!successors) all.push(part);
      else if (!taken.has(successors)) {
        taken.add(successors);
        for (const successor of successors.toReversed()) pending.push(successor);
      }
    }
    return all;
  }

  #index(): Map<string, Item> {
    return memoize(indexes, this.#base, () => new Map(this.#base.map((part) => [part.id, part]))) as Map<string, Item>;
  }
}
