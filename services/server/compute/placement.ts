/** Rendezvous hashing with a cap on load: a part keeps its worker, and so its warm caches, as others come and go. */
import { hash } from 'node:crypto';
import type { Part } from '#catalog';
import { memoize, present, rowsIn } from '#common';
import { type Slice, slicesOf } from '#parts';

/** What one worker reads of the table that is shared out. */
export interface Share {
  readonly parts: readonly Part[];
  /** By part id, for the parts of which it reads only some slices. */
  readonly slices: Readonly<Record<string, readonly number[]>>;
}

interface Unit {
  readonly part: Part;
  readonly slice?: Slice;
  readonly rows: number;
  readonly hash: number;
}

/** How far above an even share a worker may be loaded. A query waits for its slowest worker. */
const imbalanceMax = 1.05;
/** A part is cut into slices once it is this much of an even share. Smaller ones balance well enough whole. */
const wholePartShareMax = 0.25;

const partHashes = new WeakMap<Part, number>();
const hashOf = (text: string) => hash('md5', text, 'buffer').readInt32LE();

/** Murmur3's finaliser. */
function mix(a: number, b: number): number {
  let bits = a ^ b;
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return bits ^ (bits >>> 16);
}

/** Workers in the order in which `key` prefers them. */
export function byPreference<Worker extends { readonly name: string }>(
  workers: readonly Worker[],
  key: string,
): Worker[] {
  const scores = new Map(workers.map((worker) => [worker, mix(hashOf(key), hashOf(worker.name))]));
  return workers.toSorted((a, b) => present(scores.get(b)) - present(scores.get(a)));
}

/** One share for each name, which may be empty. Parts keep their order. */
export function place(parts: readonly Part[], workerNames: readonly string[]): Share[] {
  const evenRows = rowsIn(parts) / workerNames.length;
  const units = parts.flatMap((part): Unit[] => {
    const own = memoize(partHashes, part, () => hashOf(part.id));
    if (part.rows <= evenRows * wholePartShareMax) return [{ part, rows: part.rows, hash: own }];
    return slicesOf(part).map((slice) => ({ part, slice, rows: slice.rows, hash: mix(own, slice.index + 1) }));
  });
  const workers = workerNames.map((name) => ({
    hash: hashOf(name),
    rows: 0,
    parts: [] as Part[],
    slices: {} as Record<string, number[]>,
  }));
  const owners = new Map<Unit, (typeof workers)[number]>();

  // Large units first, while there is room to give each its first choice.
  for (const unit of units.toSorted((a, b) => b.rows - a.rows || a.hash - b.hash)) {
    const withRoom = workers.filter((worker) => worker.rows + unit.rows <= evenRows * imbalanceMax);
    const lightest = Math.min(...workers.map((worker) => worker.rows));
    const candidates = withRoom.length > 0 ? withRoom : workers.filter((worker) => worker.rows === lightest);
    const owner = candidates.reduce((best, worker) =>
      mix(unit.hash, worker.hash) > mix(unit.hash, best.hash) ? worker : best,
    );
    owner.rows += unit.rows;
    owners.set(unit, owner);
  }
  for (const unit of units) {
    const { part, slice } = unit;
    const owner = present(owners.get(unit));
    if (owner.parts.at(-1) !== part) owner.parts.push(part);
    if (!slice) continue;
    const indexes = [...(owner.slices[part.id] ?? []), slice.index];
    if (indexes.length < slicesOf(part).length) owner.slices[part.id] = indexes;
    else delete owner.slices[part.id];
  }
  return workers.map(({ parts: own, slices }) => ({ parts: own, slices }));
}
