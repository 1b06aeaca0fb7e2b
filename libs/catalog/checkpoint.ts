/** How the whole state is stored in one object. */
import { memoize, present, QueryError } from '#common';
import type { ObjectStore } from '#vfs';
import type { Backend } from './backend.ts';
import { decode } from './format.ts';
import { readLines, writeLines } from './line-object.ts';
import type { Database, DroppedTable, Part, Piece, Snapshot, Table, Warehouse } from './model.ts';
import {
  type Era,
  initialState,
  type ObjectsAt,
  type Retirement,
  type Stamp,
  type State,
  type Verdict,
} from './state.ts';
import type { TokenEntry } from './tokens.ts';

const itemsPerLineMax = 500;

export type RecordVerdict = readonly [recordId: string, verdict: Verdict];

export interface Checkpoint {
  readonly state: State;
  /** Of the last records, so that a writer who fell behind can still learn what became of its own. */
  readonly verdicts: readonly RecordVerdict[];
}

/** What the key-value store holds of the current checkpoint. */
export interface CheckpointPointer {
  readonly objectKey: string;
  /** It covers the records up to this revision. */
  readonly revision: number;
}

export const decodePointer = (value: string) => decode<CheckpointPointer>(value, "The catalog's checkpoint pointer");

type Head = Pick<State, 'position' | 'floor' | 'eras' | 'recordObjects'> & Stamp & Pick<Checkpoint, 'verdicts'>;

/** A table belongs to the database before it, and parts and pieces to the table or dropped table before them. */
type Line =
  | ({ kind: 'log' } & Head)
  | { kind: 'warehouse'; warehouse: Warehouse }
  | ({ kind: 'database' } & Omit<Database, 'tables'>)
  | { kind: 'table'; table: Omit<Table, 'parts'> }
  | { kind: 'dropped'; table: Omit<Table, 'parts'>; drop: Omit<DroppedTable, 'table'> }
  | { kind: 'parts'; parts: readonly Part[] }
  | { kind: 'pieces'; pieces: readonly Piece[] }
  | { kind: 'retired'; retirements: readonly Retirement[] }
  | { kind: 'condemned'; objects: ObjectsAt }
  | { kind: 'tokens'; tableId: string; entries: readonly TokenEntry[] };

export function writeCheckpoint(store: ObjectStore, key: string, checkpoint: Checkpoint): Promise<void> {
  return writeLines(store, key, linesOf(checkpoint));
}

function* linesOf({ state, verdicts }: Checkpoint): Generator<Line> {
  const { position, floor, eras, recordObjects } = state;
  const { version, timeMs, warehouses, databases } = state.snapshot;
  yield { kind: 'log', position, version, timeMs, floor, eras, recordObjects, verdicts };
  for (const warehouse of warehouses.values()) yield { kind: 'warehouse', warehouse };
  for (const { tables, ...database } of databases.values()) {
    yield { kind: 'database', ...database };
    for (const table of tables.values()) {
      yield { kind: 'table', table: withoutLists(table) };
      yield* listLines(table);
    }
  }
  for (const { table, ...drop } of state.dropped.values()) {
    yield { kind: 'dropped', table: withoutLists(table), drop };
    yield* listLines(table);
  }
  for (const retirements of slicesOf(state.retired)) yield { kind: 'retired', retirements };
  for (const objects of state.condemned) yield { kind: 'condemned', objects };
  for (const [tableId, all] of state.tokens)
    for (const entries of slicesOf(all)) yield { kind: 'tokens', tableId, entries };
}

const withoutLists = ({ parts: _, pieces, ...table }: Table) => ({ ...table, pieces: pieces && [] });

function* listLines(table: Table): Generator<Line> {
  for (const parts of slicesOf(table.parts)) yield { kind: 'parts', parts };
  for (const pieces of slicesOf(table.pieces ?? [])) yield { kind: 'pieces', pieces };
}

function* slicesOf<T>(items: readonly T[]): Generator<T[]> {
  for (let start = 0; start < items.length; start += itemsPerLineMax) yield items.slice(start, start + itemsPerLineMax);
}

/** The state that an era starts from. */
export async function readEraStart(
  { store, identity }: Pick<Backend, 'store' | 'identity'>,
  { checkpointKey }: Pick<Era, 'checkpointKey'>,
): Promise<State> {
  return checkpointKey ? (await readCheckpoint(store, checkpointKey)).state : initialState(identity.catalogId);
}

export async function readCheckpoint(store: ObjectStore, key: string): Promise<Checkpoint> {
  const warehouses = new Map<string, Warehouse>();
  const databases = new Map<string, Database>();
  const dropped = new Map<string, DroppedTable>();
  const tokens = new Map<string, TokenEntry[]>();
  const retired: Retirement[] = [];
  const condemned: ObjectsAt[] = [];
  let head: Head | undefined;
  let tables = new Map<string, Table>();
  let parts: Part[] = [];
  let pieces: Piece[] = [];
  const withLists = (table: Omit<Table, 'parts'>): Table => {
    [parts, pieces] = [[], []];
    return { ...table, parts, ...(table.pieces && { pieces }) };
  };
  for (const line of await readLines<Line>(store, key)) {
    switch (line.kind) {
      case 'log':
        head = line;
        break;
      case 'warehouse':
        warehouses.set(line.warehouse.name, line.warehouse);
        break;
      case 'database': {
        const { kind: _, ...database } = line;
        tables = new Map();
        databases.set(database.name, { ...database, tables });
        break;
      }
      case 'table':
        tables.set(line.table.name, withLists(line.table));
        break;
      case 'dropped':
        dropped.set(line.table.id, { table: withLists(line.table), ...line.drop });
        break;
      case 'parts':
        parts.push(...line.parts);
        break;
      case 'pieces':
        pieces.push(...line.pieces);
        break;
      case 'retired':
        retired.push(...line.retirements);
        break;
      case 'condemned':
        condemned.push(line.objects);
        break;
      case 'tokens':
        memoize(tokens, line.tableId, (): TokenEntry[] => []).push(...line.entries);
        break;
      default:
        throw new QueryError('CORRUPTED_DATA', `The checkpoint ${key} has a line of an unknown kind`);
    }
  }

  const { position, version, timeMs, floor, eras, recordObjects, verdicts } = present(head);
  const snapshot: Snapshot = { version, timeMs, databases, warehouses };
  const state = { snapshot, dropped, position, floor, eras, recordObjects, retired, condemned, tokens: [...tokens] };
  return { state, verdicts };
}
