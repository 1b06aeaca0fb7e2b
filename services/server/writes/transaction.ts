import type { Snapshot, Table, Version } from '#catalog';
import { present } from '#common';
import type { Storage } from '../context.ts';
import { type Append, commitAppends } from './append.ts';
import { discard } from './commit.ts';

/** Below every real version, and never the same twice, so that nothing cached by version is mistaken for it. */
let nextPrivateVersion = -1;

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
  add({ table, parts, tokens }: Append): void {
    const earlier = this.#appends.get(table.id);
    this.#appends.set(table.id, {
      table,
      parts: [...(earlier?.parts ?? []), ...parts],
      tokens: [...(earlier?.tokens ?? []), ...tokens],
    });
    const { databases, version } = this.#snapshot;
    const own = {
      ...table,
      dataVersion: nextPrivateVersion--,
      parts: [...table.parts, ...parts.map((part) => ({ ...part, version }))],
    };
    const database = present(databases.get(table.database));
    const tables = new Map(database.tables).set(table.name, own);
    this.#snapshot = { ...this.#snapshot, databases: new Map(databases).set(database.name, { ...database, tables }) };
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
