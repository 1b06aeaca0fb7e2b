/**
 * The rules of a commit. Every process runs them on the same records in the same order, and must reach the same
 * verdict, so changing one needs a new format version.
 */
import { memoize, QueryError } from '#common';
import type { Change, Database, DroppedTable, NewPart, Part, Snapshot, Table, Version, Warehouse } from './model.ts';
import { PartList } from './part-list.ts';

/** What commits act on. */
export interface Contents {
  readonly snapshot: Snapshot;
  /** By table id, oldest first. */
  readonly dropped: ReadonlyMap<string, DroppedTable>;
}

const permanentWarehouses = new Map<string, Warehouse>([
  ['default', { name: 'default', role: 'read', suspended: false, settings: {}, version: 0 }],
  ['default_write', { name: 'default_write', role: 'write', suspended: false, settings: {}, version: 0 }],
]);

export function initialContents(catalogId: string): Contents {
  const databases = new Map([['default', { id: catalogId, name: 'default', tables: new Map() }]]);
  return { snapshot: { version: 0, timeMs: 0, databases, warehouses: permanentWarehouses }, dropped: new Map() };
}

/** One or more commits on top of contents that stay as they were. Copies only what they touch, once. */
export class Draft {
  /** The objects of added parts. One that was first removed from a table only moves, and is guarded as an input. */
  readonly uploadedKeys = new Set<string>();
  readonly removedKeys = new Set<string>();
  readonly #databases: Map<string, Database>;
  /** By database id, the table maps that are already this draft's own. */
  readonly #copies = new Map<string, Map<string, Table>>();
  /** By table id. Until `#settle`, such a table's `parts` are out of date. */
  readonly #partLists = new Map<string, PartList>();
  #warehouses: Snapshot['warehouses'];
  #dropped: Contents['dropped'];
  #ownDropped?: Map<string, DroppedTable>;
  #version: Version;
  #timeMs: number;

  constructor({ snapshot, dropped }: Contents) {
    this.#version = snapshot.version;
    this.#timeMs = snapshot.timeMs;
    this.#databases = new Map(snapshot.databases);
    this.#warehouses = snapshot.warehouses;
    this.#dropped = dropped;
  }

  /** False on a conflict, which leaves the draft of no further use. */
  commit(changes: readonly Change[], timeMs: number): boolean {
    this.#version++;
    this.#timeMs = Math.max(this.#timeMs, timeMs);
    return changes.every((change) => this.#apply(change));
  }

  finish(): Contents {
    for (const id of this.#partLists.keys()) this.#settle(id);
    return {
      snapshot: {
        version: this.#version,
        timeMs: this.#timeMs,
        databases: this.#databases,
        warehouses: this.#warehouses,
      },
      dropped: this.#dropped,
    };
  }

  #apply(change: Change): boolean {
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
      case 'undropTable':
        return this.#undropTable(change.id);
      case 'changeParts':
        return this.#changeParts(change);
      case 'putWarehouse':
        return this.#putWarehouse(change);
      case 'dropWarehouse':
        if (!this.#warehouses.has(change.name) || permanentWarehouses.has(change.name)) return false;
        this.#warehouses = new Map([...this.#warehouses].filter(([name]) => name !== change.name));
        return true;
      default:
        throw new QueryError('LOGICAL_ERROR', `Unknown catalog change ${JSON.stringify(change satisfies never)}`);
    }
  }

  #dropDatabase(id: string): boolean {
    const database = this.#findDatabase(id);
    if (!database) return false;
    for (const table of [...database.tables.values()]) this.#dropTable(table.id);
    this.#databases.delete(database.name);
    this.#copies.delete(id);
    return true;
  }

  #createTable({ id, databaseId, name, schema, parts }: Change & { kind: 'createTable' }): boolean {
    const database = this.#findDatabase(databaseId);
    if (!database || database.tables.has(name) || this.#findTable(id) || this.#dropped.has(id)) return false;
    const versions = { schemaVersion: this.#version, dataVersion: this.#version };
    const table = { id, database: database.name, name, schema, ...versions, parts: [] };
    this.#tablesOf(database).set(name, table);
    return this.#replaceParts(table, [], parts);
  }

  #dropTable(id: string): boolean {
    this.#settle(id);
    const found = this.#findTable(id);
    if (!found) return false;
    const { database, table } = found;
    this.#tablesOf(database).delete(table.name);
    const when = { droppedVersion: this.#version, droppedMs: this.#timeMs };
    this.#editDropped().set(id, { table, databaseId: database.id, ...when });
    return true;
  }

  #undropTable(id: string): boolean {
    const dropped = this.#dropped.get(id);
    const database = dropped && this.#findDatabase(dropped.databaseId);
    if (!dropped || !database || database.tables.has(dropped.table.name)) return false;
    this.#tablesOf(database).set(dropped.table.name, dropped.table);
    return this.#editDropped().delete(id);
  }

  #changeParts({ tableId, schemaVersion, add, remove }: Change & { kind: 'changeParts' }): boolean {
    const found = this.#findTable(tableId);
    if (!found || found.table.schemaVersion !== schemaVersion) return false;
    const { database, table } = found;
    if (add.length === 0 && remove.length === 0) return true;
    this.#tablesOf(database).set(table.name, { ...table, dataVersion: this.#version });
    return this.#replaceParts(table, remove, add);
  }

  #replaceParts(table: Table, remove: readonly string[], add: readonly NewPart[]): boolean {
    const list = memoize(this.#partLists, table.id, () => new PartList(table.parts));
    const inputs = remove.flatMap((id) => list.find(id) ?? []);
    const newIds = new Set(add.map(({ id }) => id).filter((id) => !list.find(id)));
    if (inputs.length < remove.length || newIds.size < add.length) return false;
    const outputs = add.map((part): Part => ({ ...part, version: this.#version }));
    list.replace(inputs, outputs);
    for (const { objectKey } of inputs) this.removedKeys.add(objectKey);
    for (const { objectKey } of outputs) if (!this.removedKeys.has(objectKey)) this.uploadedKeys.add(objectKey);
    return true;
  }

  #putWarehouse({ warehouse, expectedVersion }: Change & { kind: 'putWarehouse' }): boolean {
    const { name, role, suspended, settings } = warehouse;
    if (this.#warehouses.get(name)?.version !== expectedVersion) return false;
    if ((permanentWarehouses.get(name)?.role ?? role) !== role) return false;
    this.#warehouses = new Map(this.#warehouses).set(name, { name, role, suspended, settings, version: this.#version });
    return true;
  }

  #settle(tableId: string): void {
    const list = this.#partLists.get(tableId);
    const found = list && this.#findTable(tableId);
    if (!list || !found) return;
    this.#tablesOf(found.database).set(found.table.name, { ...found.table, parts: list.finish() });
    this.#partLists.delete(tableId);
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
    return memoize(this.#copies, database.id, () => {
      const tables = new Map(database.tables);
      this.#databases.set(database.name, { ...database, tables });
      return tables;
    });
  }

  #editDropped(): Map<string, DroppedTable> {
    this.#ownDropped ??= new Map(this.#dropped);
    this.#dropped = this.#ownDropped;
    return this.#ownDropped;
  }
}
