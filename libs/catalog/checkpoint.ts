/** How the whole state is stored in one object. */
import { present, QueryError } from '#common';
import type { ObjectStore } from '#vfs';
import { decode } from './format.ts';
import { readLines, writeLines } from './line-object.ts';
import type { Database, Part, Snapshot, Table, Version } from './model.ts';
import { type LogObject, linkRetirements, listRetirements, type Retirement, type State } from './state.ts';

const itemsPerLineMax = 500;

/** A record's id, and the version that it made, if any. */
export type Verdict = readonly [id: string, version: Version | null];

export interface Checkpoint {
  readonly state: State;
  /** Of the last records, so that a writer who fell behind can still learn what became of its own. */
  readonly verdicts: readonly Verdict[];
}

/** What the key-value store holds of the current checkpoint. */
export interface CheckpointPointer {
  readonly objectKey: string;
  /** It covers the records up to this revision. */
  readonly revision: number;
}

export const decodePointer = (value: string) => decode<CheckpointPointer>(value, "The catalog's checkpoint pointer");

/** A table belongs to the database before it, and parts to the table before them. */
type Line =
  | { kind: 'log'; position: number; version: Version; objects: readonly LogObject[]; verdicts: readonly Verdict[] }
  | { kind: 'database'; id: string; name: string }
  | { kind: 'table'; table: Omit<Table, 'parts'> }
  | { kind: 'parts'; parts: readonly Part[] }
  | { kind: 'retired'; retirements: readonly Retirement[] };

export function writeCheckpoint(store: ObjectStore, key: string, checkpoint: Checkpoint): Promise<void> {
  return writeLines(store, key, linesOf(checkpoint));
}

function* linesOf({ state, verdicts }: Checkpoint): Generator<Line> {
  const { position, snapshot, logObjects } = state;
  yield { kind: 'log', position, version: snapshot.version, objects: logObjects, verdicts };
  for (const { id, name, tables } of snapshot.databases.values()) {
    yield { kind: 'database', id, name };
    for (const { parts: allParts, ...table } of tables.values()) {
      yield { kind: 'table', table };
      for (const parts of slicesOf(allParts)) yield { kind: 'parts', parts };
    }
  }
  for (const retirements of slicesOf(listRetirements(state.retired))) yield { kind: 'retired', retirements };
}

function* slicesOf<T>(items: readonly T[]): Generator<T[]> {
  for (let start = 0; start < items.length; start += itemsPerLineMax) yield items.slice(start, start + itemsPerLineMax);
}

/** Whatever has not changed since `earlier` keeps its identity, as it would have by way of the log. */
export async function readCheckpoint(store: ObjectStore, key: string, earlier: Snapshot): Promise<Checkpoint> {
  const databases = new Map<string, Database>();
  const retirements: Retirement[] = [];
  let log: (Line & { kind: 'log' }) | undefined;
  let tables = new Map<string, Table>();
  let parts: Part[] = [];
  for (const line of await readLines<Line>(store, key)) {
    switch (line.kind) {
      case 'log':
        log = line;
        break;
      case 'database':
        tables = new Map();
        databases.set(line.name, { id: line.id, name: line.name, tables });
        break;
      case 'table':
        parts = [];
        tables.set(line.table.name, { ...line.table, parts });
        break;
      case 'parts':
        parts.push(...line.parts);
        break;
      case 'retired':
        retirements.push(...line.retirements);
        break;
      default:
        throw new QueryError('CORRUPTED_DATA', `The checkpoint ${key} has a line of an unknown kind`);
    }
  }

  const { position, version, objects: logObjects, verdicts } = present(log);
  for (const [name, database] of databases) databases.set(name, reuseDatabase(database, earlier.databases.get(name)));
  const snapshot = version === earlier.version ? earlier : { ...earlier, version, databases };
  return { state: { position, snapshot, retired: linkRetirements(retirements), logObjects }, verdicts };
}

function reuseDatabase(database: Database, earlier: Database | undefined): Database {
  if (earlier?.id !== database.id) return database;
  const tables = [...database.tables.values()].map((table) => reuseTable(table, earlier.tables.get(table.name)));
  const isSame = tables.length === earlier.tables.size && tables.every((it) => it === earlier.tables.get(it.name));
  return isSame ? earlier : { ...database, tables: new Map(tables.map((table) => [table.name, table])) };
}

function reuseTable(table: Table, earlier: Table | undefined): Table {
  if (earlier?.id !== table.id || earlier.schemaVersion !== table.schemaVersion) return table;
  if (earlier.dataVersion === table.dataVersion) return earlier;
  const known = new Map(earlier.parts.map((part) => [part.id, part]));
  const parts = table.parts.map((part) => {
    const same = known.get(part.id);
    return same?.version === part.version ? same : part;
  });
  return { ...table, schema: earlier.schema, parts };
}
