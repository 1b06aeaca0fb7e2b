/** What the clients of a simulation saw, and the guarantees that it must meet. It knows nothing of the catalog's log. */
import type { CommitOutcome, Snapshot, Version } from '../index.ts';

export const guarantees = {
  acknowledged: 'acknowledged rows appear exactly once',
  unknown: 'unknown commits are all or nothing',
  refused: 'refused commits leave nothing',
  tokens: 'tokens apply once',
  history: 'every process sees one history',
  objects: 'no live or pinned object is deleted',
  leaks: 'nothing leaks once everything is quiet',
  restore: 'restore yields a prefix of history',
  errors: 'only faults cause errors',
} as const;

export type Guarantee = keyof typeof guarantees;

/** The tables that are never dropped. Every insert adds its row to both. */
export const permanentTables = ['a', 'b'];

export interface Insert {
  readonly row: string;
  readonly token?: string;
  /** A process that dies in a commit leaves it unknown. */
  outcome: CommitOutcome | { readonly kind: 'rejected' };
}

export const tablesOf = (snapshot: Snapshot) => [...(snapshot.databases.get('default')?.tables.values() ?? [])];

export class Model {
  readonly inserts: Insert[] = [];
  /** By part id. */
  readonly rows = new Map<string, readonly string[]>();
  /** The first breach of each guarantee. */
  readonly breaches = new Map<Guarantee, string>();
  /** How often each thing happened, to show what a run has covered. */
  readonly counts: Record<string, number> = {};
  readonly #seen: { snapshot: Snapshot; guarantee?: Guarantee }[] = [];

  count(what: string, times = 1): void {
    this.counts[what] = (this.counts[what] ?? 0) + times;
  }

  require(guarantee: Guarantee, holds: boolean, detail: string): void {
    if (!holds && !this.breaches.has(guarantee)) this.breaches.set(guarantee, `${guarantees[guarantee]}: ${detail}`);
  }

  /** Keeps a snapshot for `check`. Anything wrong with it breaches `guarantee`, if given. */
  see(snapshot: Snapshot, guarantee?: Guarantee): void {
    this.#seen.push({ snapshot, guarantee });
  }

  /** The highest version that an insert has been told. */
  acknowledgedVersion(): Version {
    return Math.max(0, ...this.inserts.map(({ outcome }) => (outcome.kind === 'committed' ? outcome.version : 0)));
  }

  /** Once every outcome is in. */
  check(last: Snapshot): void {
    const contents = new Map<Version, string>();
    for (const { snapshot, guarantee } of [{ snapshot: last, guarantee: undefined }, ...this.#seen]) {
      const { version, timeMs } = snapshot;
      const content = JSON.stringify([
        timeMs,
        tablesOf(snapshot).map(({ id, parts }) => [id, parts.map((it) => it.id)]),
      ]);
      const earlier = contents.get(version);
      this.require(
        guarantee ?? 'history',
        (earlier ?? content) === content,
        `version ${version} is ${earlier} and ${content}`,
      );
      if (earlier === undefined && version > 0) this.#checkRows(snapshot, guarantee);
      contents.set(version, content);
    }
    const applied = new Set(this.#rowsIn(last)[0]);
    for (const { token, outcome } of this.inserts) {
      if (token === undefined) continue;
      const times = this.inserts.filter((it) => it.token === token && applied.has(it.row)).length;
      this.require(
        'tokens',
        outcome.kind === 'duplicate' ? times === 1 : times <= 1,
        `${token} applied ${times} times`,
      );
    }
  }

  #checkRows(snapshot: Snapshot, guarantee?: Guarantee): void {
    const tables = this.#rowsIn(snapshot);
    for (const { row, outcome } of this.inserts) {
      const times = tables.map((rows) => rows.filter((it) => it === row).length);
      const isEach = (wanted: number) => times.every((it) => it === wanted);
      const detail = `${row} (${outcome.kind}) is ${times} times in version ${snapshot.version}`;
      if (outcome.kind === 'committed') {
        this.require(guarantee ?? 'acknowledged', isEach(Number(outcome.version <= snapshot.version)), detail);
      } else if (outcome.kind === 'unknown') this.require(guarantee ?? 'unknown', isEach(0) || isEach(1), detail);
      else this.require(guarantee ?? 'refused', isEach(0), detail);
    }
  }

  #rowsIn(snapshot: Snapshot): string[][] {
    const tables = tablesOf(snapshot).filter(({ id }) => permanentTables.includes(id));
    return tables.map(({ parts }) => parts.flatMap(({ id }) => this.rows.get(id) ?? []));
  }
}
