/**
 * A backup is the last checkpoint, which is in the store anyway, and a chain of segments with the records after it.
 * Every segment is a true piece of the log, so writers need no lock: theirs merely overlap.
 */
import pLimit from 'p-limit';
import { present, QueryError } from '#common';
import type { BackupPoint } from './api.ts';
import { type Backend, listObjects, type Stores } from './backend.ts';
import { readEraStart } from './checkpoint.ts';
import type { Identity } from './identity.ts';
import { Ledger } from './ledger.ts';
import { readLines, writeLines } from './line-object.ts';
import type { Mirror } from './mirror.ts';
import type { LogRecord } from './state.ts';

const segmentReadsAtOnceMax = 8;

/** The records after `from` and up to `to`, in the chain of the era that starts at `base`. */
interface Segment {
  readonly key: string;
  readonly epoch: number;
  readonly base: number;
  readonly from: number;
  readonly to: number;
}

type Chain = Pick<Segment, 'epoch' | 'base'>;
type SegmentHead = { readonly identity: Identity; readonly checkpointKey?: string };

const compareChains = (a: Chain, b: Chain) => a.epoch - b.epoch || a.base - b.base;

/** Oldest first. */
async function listSegments({ store, objects }: Stores): Promise<Segment[]> {
  const segments = (await listObjects(store, objects.backups)).flatMap(({ key }) => {
    const [, epoch, base, from, to] = /\/(\d+)-(\d+)-(\d+)-(\d+)$/.exec(key) ?? [];
    return to ? { key, epoch: Number(epoch), base: Number(base), from: Number(from), to: Number(to) } : [];
  });
  return segments.sort((a, b) => compareChains(a, b) || a.from - b.from);
}

/** The segments that a newer chain has replaced. */
export async function staleSegments(stores: Stores): Promise<string[]> {
  const segments = await listSegments(stores);
  return segments.filter((it) => compareChains(it, present(segments.at(-1))) < 0).map(({ key }) => key);
}

/** Replays the newest backup. */
export async function readBackup(stores: Stores): Promise<{ identity: Identity; ledger: Ledger }> {
  const { store } = stores;
  const segments = await listSegments(stores);
  const newest = segments.at(-1);
  if (!newest) throw new QueryError('FILE_DOESNT_EXIST', 'This storage holds no backup of a catalog');
  const chain = await pLimit(segmentReadsAtOnceMax).map(
    segments.filter((segment) => compareChains(segment, newest) === 0),
    async (segment) => {
      const [head, ...records] = await readLines<unknown>(store, segment.key);
      return { ...segment, head: head as SegmentHead, records: records as LogRecord[] };
    },
  );
  const { identity, checkpointKey } = present(chain[0]).head;
  const ledger = new Ledger(await readEraStart({ store, identity }, { checkpointKey }));
  for (const { key, from, records } of chain) {
    // Collection may have deleted objects that the state before the gap needs.
    if (from > ledger.position) throw new QueryError('CORRUPTED_DATA', `The backup lacks the segment before ${key}`);
    for (const record of records.slice(ledger.position - from)) ledger.apply(record);
  }
  return { identity, ledger };
}

export class Backups {
  readonly #backend: Backend;
  readonly #mirror: Mirror;
  readonly #runs = pLimit(1);
  /** How far the chain of the era at `base` is known to reach. */
  #known?: { readonly base: number; readonly to: number };

  constructor(backend: Backend, mirror: Mirror) {
    this.#backend = backend;
    this.#mirror = mirror;
  }

  /** Backs up what the mirror holds. Leaves the store alone if this process knows that it already has it. */
  run(): Promise<BackupPoint> {
    return this.#runs(async () => {
      const { store, objects, identity } = this.#backend;
      const { era, position: to, tail, snapshot } = this.#mirror.ledger;
      const records = tail.map(({ record }) => record);
      const chain = { epoch: identity.epoch, base: era.position };
      const isNewChain = this.#known?.base !== chain.base;
      const reached = isNewChain ? await this.#reachOf(chain) : this.#known?.to;
      if (reached === undefined || reached < to) {
        const from = reached ?? chain.base;
        const head: SegmentHead = { identity, checkpointKey: era.checkpointKey };
        const key = `${objects.backups}${chain.epoch}-${chain.base}-${from}-${to}`;
        await writeLines(store, key, [head, ...records.slice(from - chain.base)]);
      }
      this.#known = { base: chain.base, to: Math.max(to, reached ?? 0) };
      if (reached === undefined) await store.delete(await staleSegments(this.#backend));
      return { version: snapshot.version, timeMs: snapshot.timeMs };
    });
  }

  /** Where the chain's segments end, or first leave a gap. */
  async #reachOf(chain: Chain): Promise<number | undefined> {
    let reached: number | undefined;
    for (const segment of await listSegments(this.#backend)) {
      const follows = compareChains(segment, chain) === 0 && segment.from <= (reached ?? chain.base);
      if (follows) reached = Math.max(reached ?? 0, segment.to);
    }
    return reached;
  }
}
