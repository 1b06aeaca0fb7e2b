/**
 * The rules of a commit. Every process runs them on the same records in the same order, and must reach the same
 * verdict, so changing one needs a new format version.
 */
import { QueryError } from '#common';
import type { Change, Database, NewPart, Part, Snapshot, Table, Version } from './model.ts';

export interface Applied {
  readonly snapshot: Snapshot;
  /** Objects that the new snapshot no longer refers to. */
  readonly retiredKeys: readonly string[];
}

/** Returns undefined on a conflict. Copies only the tables that change and their databases' maps. */
export function applyChanges(before: Snapshot, changes: readonly Change[]): Applied | undefined {
  const draft = new Draft(before);
  return changes.every((change) => draft.apply(change)) ? draft.finish() : undefined;
}

class Draft {
  readonly #version: Version;
  readonly #databases: Map<string, Database>;
  /** By database id, the table maps that are already this draft's own. */
  readonly #copies = new Map<string, Map<string, Table>>();
  readonly #added = new Set<Part>();
  readonly #retiredKeys = new Set<string>();

  constructor(before: Snapshot) {
    this.#version = before.version + 1;
    this.#databases = new Map(before.databases);
  }

  apply(change: Change): boolean {
    switch (change.kind) {
      case 'createDatabase':
        if (this.#databases.has(change.name) || this.#findDatabase(change.id)) return false;
        this.#databases.set(change.name, { id: change.id, name: change.name, tables: new Map() });
        return true;
      case 'dropDatabase':
        return this.#dropDatabase(change.id);
      case 'createTable':
        return this.#createTable(change);
      case 'dropTable':
        return this.#dropTable(change.id);
      case 'changeParts':
        return this.#changeParts(change);
      default:
        throw new QueryError('LOGICAL_ERROR', `Unknown catalog change ${JSON.stringify(change)}`);
    }
  }

  finish(): Applied {
    // An object that the commit moves from one table to another is still in use.
    for (const part of this.#added) this.#retiredKeys.delete(part.objectKey);
    return {
      snapshot: { timeMs: 0, warehouses: new Map(), version: this.#version, databases: this.#databases },
      retiredKeys: [...this.#retiredKeys],
    };
  }

  #dropDatabase(id: string): boolean {
    const database = this.#findDatabase(id);
    if (!database) return false;
    for (const table of database.tables.values()) this.#retire(table.parts);
    this.#databases.delete(database.name);
    this.#copies.delete(id);
    return true;
  }

  #createTable({ id, databaseId, name, schema, parts }: Change & { kind: 'createTable' }): boolean {
    const database = this.#findDatabase(databaseId);
    if (!database || database.tables.has(name) || this.#findTable(id)) return false;
    this.#tablesOf(database).set(name, {
      id,
      database: database.name,
      name,
      schema,
      schemaVersion: this.#version,
      dataVersion: this.#version,
      parts: this.#add(parts),
    });
    return true;
  }

  #dropTable(id: string): boolean {
    const found = this.#findTable(id);
    if (!found) return false;
    this.#retire(found.table.parts);
    this.#tablesOf(found.database).delete(found.table.name);
    return true;
  }

  #changeParts({ tableId, schemaVersion, add, remove }: Change & { kind: 'changeParts' }): boolean {
    const found = this.#findTable(tableId);
    if (!found || found.table.schemaVersion !== schemaVersion) return false;
    const { database, table } = found;
    if (add.length === 0 && remove.length === 0) return true;

    let parts: readonly Part[];
    if (remove.length === 0) {
      parts = table.parts.concat(this.#add(add));
    } else {
      const ids = new Set(remove);
      const inputs = table.parts.filter((part) => ids.has(part.id));
      if (new Set(inputs.map((part) => part.id)).size < ids.size) return false;
      this.#retire(inputs);
      const first = table.parts.findIndex((part) => ids.has(part.id));
      const later = table.parts.slice(first).filter((part) => !ids.has(part.id));
      parts = table.parts.slice(0, first).concat(this.#add(add), later);
    }
    this.#tablesOf(database).set(table.name, { ...table, dataVersion: this.#version, parts });
    return true;
  }

  #add(newParts: readonly NewPart[]): Part[] {
    const parts = newParts.map((part) => ({ ...part, version: this.#version }));
    for (const part of parts) this.#added.add(part);
    return parts;
  }

  #retire(parts: readonly Part[]): void {
    for (const part of parts) {
      this.#added.delete(part);
      this.#retiredKeys.add(part.objectKey);
    }
  }

  #findDatabase(id: string): Database | undefined {
    for (const database of this.#databases.values()) if (database.id === id) return database;
    return undefined;
  }

  #findTable(id: string): { database: Database; table: Table } | undefined {
    for (const database of this.#databases.values()) {
      for (const table of database.tables.values()) if (table.id === id) return { database, table };
    }
    return undefined;
  }

  #tablesOf(database: Database): Map<string, Table> {
    let tables = this.#copies.get(database.id);
    if (!tables) {
      tables = new Map(database.tables);
      this.#copies.set(database.id, tables);
      this.#databases.set(database.name, { ...database, tables });
    }
    return tables;
  }
}
