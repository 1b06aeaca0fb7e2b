/**
 * The rules of a commit. Every process runs them on the same records in the same order, and must reach the same
 * verdict, so changing one needs a new format version.
 */
import { memoize, present, QueryError } from '#common';
import type {
  Change,
  Database,
  DroppedTable,
  NewPart,
  Part,
  Piece,
  Snapshot,
  Table,
  Version,
  Warehouse,
} from './model.ts';
import { PartList } from './part-list.ts';
import { nameParts } from './part-names.ts';
import { replacePieces } from './pieces.ts';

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

const mutationsMax = 100;

type Guard = { readonly tableId: string; readonly schemaVersion?: Version };
const commentOf = ({ comment }: { comment?: string }) => (comment === undefined ? {} : { comment });
type Of<Kind extends Change['kind']> = Change & { kind: Kind };

/** Whether one part takes the place of exactly those whose rows it has. */
function keepsRows([part, another]: readonly NewPart[], remove: readonly string[]): boolean {
  const { mergedFrom } = part ?? {};
  return !another && mergedFrom?.length === remove.length && mergedFrom.every((id, index) => id === remove[index]);
}

/** A copy of a merged part does not stand for the inputs of the original. */
const unmerged = ({ mergedFrom: _, ...part }: NewPart): NewPart => part;

export function initialContents(catalogId: string): Contents {
  const databases = new Map([['default', { id: catalogId, name: 'default', tables: new Map() }]]);
  return { snapshot: { version: 0, timeMs: 0, databases, warehouses: permanentWarehouses }, dropped: new Map() };
}

/** One or more commits on top of contents that stay as they were. Copies only what they touch, once. */
export class Draft {
  /** The objects of added parts. One that was first removed from a table only moves, and is guarded as an input. */
  readonly uploadedKeys = new Set<string>();
  readonly removedKeys = new Set<string>();
  readonly #sharedKeys = new Set<string>();
  readonly #databases: Map<string, Database>;
  /** By database id, the table maps that are already this draft's own. */
  readonly #copies = new Map<string, Map<string, Table>>();
  /** By table id. Until `#settle`, such a table's `parts` and `pieces` are out of date. */
  readonly #partLists = new Map<string, PartList>();
  readonly #pieceLists = new Map<string, PartList<Piece>>();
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
        this.#databases.set(change.name, { id: change.id, name: change.name, ...commentOf(change), tables: new Map() });
        return true;
      case 'renameDatabase':
        return this.#renameDatabase(change);
      case 'dropDatabase':
        return this.#dropDatabase(change.id);
      case 'createTable':
        return this.#createTable(change);
      case 'dropTable':
        return (
          (change.schemaVersion === undefined || !!this.#guarded({ ...change, tableId: change.id })) &&
          this.#dropTable(change.id)
        );
      case 'alterTable':
        return this.#alterTable(change);
      case 'undropTable':
        return this.#undropTable(change.id);
      case 'changeParts':
        return this.#changeParts(change);
      case 'changePieces':
        return this.#changePieces(change);
      case 'dropParts':
        return this.#dropParts(change);
      case 'forgetInserts':
        return this.#forgetBlocks(change);
      case 'changeDetached':
        return this.#changeDetached(change);
      case 'noteMutation':
        return this.#noteMutation(change);
      case 'noteBlocks':
        return this.#noteBlocks(change);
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

  #renameDatabase({ id, name }: Of<'renameDatabase'>): boolean {
    const database = this.#findDatabase(id);
    if (!database || this.#databases.has(name)) return false;
    const tables = new Map([...database.tables].map(([key, table]) => [key, { ...table, database: name }]));
    this.#databases.delete(database.name);
    this.#databases.set(name, { ...database, name, tables });
    this.#copies.set(id, tables);
    return true;
  }

  #alterTable(change: Of<'alterTable'>): boolean {
    const found = this.#guarded(change);
    if (!found || (change.dataVersion ?? found.table.dataVersion) !== found.table.dataVersion) return false;
    this.#tablesOf(found.database).delete(found.table.name);
    const database = this.#findDatabase(change.databaseId ?? found.database.id);
    const table = { ...found.table, ...change.set, schemaVersion: this.#version };
    if (!database || database.tables.has(table.name)) return false;
    this.#tablesOf(database).set(table.name, { ...table, database: database.name });
    return true;
  }

  #createTable({ id, databaseId, name, schema, parts }: Change & { kind: 'createTable' }): boolean {
    const database = this.#findDatabase(databaseId);
    if (!database || database.tables.has(name) || this.#findTable(id) || this.#dropped.has(id)) return false;
    const versions = { schemaVersion: this.#version, dataVersion: this.#version };
    const table = { id, database: database.name, name, schema, ...versions, parts: [] };
    this.#tablesOf(database).set(name, table);
    return this.#replaceParts(id, [], parts);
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
    this.#tablesOf(database).set(dropped.table.name, { ...dropped.table, database: database.name });
    return this.#editDropped().delete(id);
  }

  #changeParts(change: Of<'changeParts'>): boolean {
    const { add, remove, copiedFrom } = change;
    const { table } = this.#guarded(change) ?? {};
    if (!table) return false;
    if (add.length === 0 && remove.length === 0) return true;
    if (table.schema.kind === 'cube') return false;
    if (copiedFrom !== undefined) {
      const keys = new Set(this.#partsOf(copiedFrom).map(({ objectKey }) => objectKey));
      if (!add.every(({ objectKey }) => keys.has(objectKey))) return false;
      for (const { objectKey } of add) this.#sharedKeys.add(objectKey);
    }
    const kept = keepsRows(add, remove) ? { rowsVersion: table.rowsVersion ?? table.dataVersion } : {};
    return this.#edit(change, () => kept) && this.#replaceParts(change.tableId, remove, add);
  }

  #changePieces(change: Of<'changePieces'>): boolean {
    const { table } = this.#guarded(change) ?? {};
    if (table?.schema.kind !== 'cube') return false;
    const pieces = memoize(this.#pieceLists, table.id, () => new PartList(table.pieces ?? []));
    const freed = replacePieces(pieces, change);
    return (
      freed !== undefined &&
      this.#edit(change, () => ({})) &&
      this.#replaceParts(table.id, freed, []) &&
      this.#replaceParts(table.id, [], change.parts)
    );
  }

  #dropParts(change: Of<'dropParts'>): boolean {
    const remove = this.#partsOf(change.tableId).flatMap(({ id, partitionId }) =>
      (change.partitionId ?? partitionId) === partitionId ? id : [],
    );
    return this.#forgetBlocks(change) && this.#changeParts({ ...change, kind: 'changeParts', add: [], remove });
  }

  #forgetBlocks(change: Of<'dropParts' | 'forgetInserts'>): boolean {
    return this.#edit(change, ({ recentBlocks }) =>
      recentBlocks ? { recentBlocks: recentBlocks.filter(([id]) => (change.partitionId ?? id) !== id) } : {},
    );
  }

  #changeDetached(change: Of<'changeDetached'>): boolean {
    return this.#edit(change, ({ detachedParts = [] }) => {
      const list = new PartList(detachedParts);
      return this.#replaceIn(list, change.remove, change.add) && { detachedParts: list.finish() };
    });
  }

  #noteMutation(change: Of<'noteMutation'>): boolean {
    return this.#edit(change, ({ mutations = [], lastBlock = 0 }) => {
      const mutation = { version: this.#version, timeMs: this.#timeMs, command: change.command, block: lastBlock + 1 };
      return { mutations: [...mutations, mutation].slice(-mutationsMax), lastBlock: mutation.block };
    });
  }

  #noteBlocks(change: Of<'noteBlocks'>): boolean {
    const added = change.blocks.map((block) => [...block, this.#timeMs] as const);
    const hashes = new Set(added.map(([, hash]) => hash));
    return this.#edit(change, ({ recentBlocks = [] }) => {
      const kept = recentBlocks.filter(([, , timeMs]) => timeMs >= change.sinceMs);
      return (
        !kept.some(([, hash]) => hashes.has(hash)) && { recentBlocks: [...kept, ...added].slice(-change.countMax) }
      );
    });
  }

  /** Makes a new data version of the table, unless `edit` finds a conflict. */
  #edit(guard: Guard, edit: (table: Table) => Partial<Table> | false): boolean {
    const found = this.#guarded(guard);
    const changes = found && edit(found.table);
    if (!changes) return false;
    const { rowsVersion: _, ...table } = found.table;
    this.#tablesOf(found.database).set(table.name, { ...table, ...changes, dataVersion: this.#version });
    return true;
  }

  #guarded({ tableId, schemaVersion = this.#version }: Guard): { database: Database; table: Table } | undefined {
    const found = this.#findTable(tableId);
    return found?.table.schemaVersion === schemaVersion ? found : undefined;
  }

  #partsOf(tableId: string): readonly Part[] {
    this.#settle(tableId);
    return this.#findTable(tableId)?.table.parts ?? [];
  }

  #partListOf(tableId: string): PartList {
    return memoize(this.#partLists, tableId, () => new PartList(this.#partsOf(tableId)));
  }

  #replaceParts(tableId: string, remove: readonly string[], add: readonly NewPart[]): boolean {
    const list = this.#partListOf(tableId);
    const { database, table } = present(this.#findTable(tableId));
    const mutation = table.mutations?.at(-1);
    let { lastBlock = 0 } = table;
    const inputs = remove.flatMap((id) => list.find(id) ?? []);
    const names = nameParts(
      inputs,
      add,
      mutation?.version === this.#version ? mutation.block : undefined,
      () => ++lastBlock,
    );
    if (lastBlock > 0) this.#tablesOf(database).set(table.name, { ...table, lastBlock });
    return this.#replaceIn(
      list,
      remove,
      add.map((part, index) => ({ ...part, name: names[index] })),
    );
  }

  #replaceIn(list: PartList, remove: readonly string[], add: readonly NewPart[]): boolean {
    const inputs = remove.flatMap((id) => list.find(id) ?? []);
    const newIds = new Set(add.map(({ id }) => id).filter((id) => !list.find(id)));
    if (inputs.length < remove.length || newIds.size < add.length) return false;
    const isMerge = keepsRows(add, remove);
    const outputs = add.map((part): Part => ({ ...(isMerge ? part : unmerged(part)), version: this.#version }));
    list.replace(inputs, outputs);
    for (const { objectKey } of inputs) this.removedKeys.add(objectKey);
    for (const { objectKey } of outputs) {
      if (!this.removedKeys.has(objectKey) && !this.#sharedKeys.has(objectKey)) this.uploadedKeys.add(objectKey);
    }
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
    const pieces = this.#pieceLists.get(tableId)?.finish();
    const table = { ...found.table, parts: list.finish(), ...(pieces && { pieces }) };
    this.#tablesOf(found.database).set(table.name, table);
    this.#partLists.delete(tableId);
    this.#pieceLists.delete(tableId);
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
