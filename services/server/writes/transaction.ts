import type { Snapshot, Table, Version } from '#catalog';
import { present } from '#common';
import type { Storage } from '../context.ts';
import { type Append, commitAppends } from './append.ts';
import { discard } from './commit.ts';

/** Below every real version, and never the same twice, so that nothing cached by version is mistaken for it. */
let nextPrivateVersion = -1;

/** The snapshot with a table's parts as no commit ever left them. */
export function withTable(snapshot: Snapshot, table: Table): Snapshot {
  const database = present(snapshot.databases.get(table.database));
  const own = { ...table, dataVersion: nextPrivateVersion--, rowsVersion: undefined };
  const tables = new Map(database.tables).set(table.name, own);
  return { ...snapshot, databases: new Map(snapshot.databases).set(database.name, { ...database, tables }) };
}

/** Inserts into any tables, which others see all at once or never. It reads one snapshot, and its own writes. */
export class Transaction {
  readonly #storage: Storage;
  readonly #appends = new Map<string, Append>();
  readonly #unpin: () => void;
  #snapshot: Snapshot;

  constructor(storage: Storage, snapshot: Snapshot, unpin: () => void) {
    this.#storage = storage;
    this.#snapshot = snapshot;
    this.#unpin = unpin;
  }

  get snapshot(): Snapshot {
    return this.#snapshot;
  }

  hasToken(table: Table, token: string): boolean {
    return this.#appends.get(table.id)?.tokens.includes(token) ?? false;
  }

  /** `append.table` is from this transaction's snapshot. */
  add(append: Append): void {
    const { table, parts, tokens, blocks } = append;
    const earlier = this.#appends.get(table.id);
    const allBlocks = [...(earlier?.blocks?.blocks ?? []), ...(blocks?.blocks ?? [])];
    const window = blocks ?? earlier?.blocks;
    this.#appends.set(table.id, {
      ...append,
      parts: [...(earlier?.parts ?? []), ...parts],
      tokens: [...(earlier?.tokens ?? []), ...tokens],
      blocks: window && { ...window, blocks: allBlocks },
    });
    const { version } = this.#snapshot;
    this.#snapshot = withTable(this.#snapshot, {
      ...table,
      parts: [...table.parts, ...parts.map((part) => ({ ...part, version }))],
      recentBlocks: [
        ...(table.recentBlocks ?? []),
        ...(blocks?.blocks ?? []).map((it) => [...it, Date.now()] as const),
      ],
    });
  }

  commit(): Promise<Version | undefined> {
    return commitAppends(this.#storage, [...this.#appends.values()]).finally(this.#unpin);
  }

  async rollBack(): Promise<void> {
    await discard(
      this.#storage,
      [...this.#appends.values()].flatMap(({ parts }) => parts),
    );
    this.#unpin();
  }
}
