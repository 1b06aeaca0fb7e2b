import { QueryError } from '#common';
import { applyChanges } from './apply-changes.ts';
import type { Change, Snapshot } from './model.ts';

export type Action =
  | { readonly kind: 'commit'; readonly changes: readonly Change[] }
  /** The records up to `position` are now in the checkpoint `objectKey`. */
  | { readonly kind: 'fold'; readonly objectKey: string; readonly position: number }
  /** The objects that had been retired by both `position` and `timeMs` are deleted. */
  | { readonly kind: 'forget'; readonly position: number; readonly timeMs: number };

export interface LogRecord {
  readonly id: string;
  /** By its writer's clock. */
  readonly timeMs: number;
  readonly action: Action;
  /** The object that held the action, if it was too long for the key-value store. */
  readonly objectKey?: string;
}

/** Objects that one record left without a use. */
export interface Retirement {
  readonly position: number;
  /** The first snapshot that does not need them. */
  readonly version: number;
  readonly timeMs: number;
  readonly objectKeys: readonly string[];
}

/** A linked list, newest first, so that adding to it copies nothing. */
export type Retirements = { readonly last: Retirement; readonly earlier: Retirements } | undefined;

/** A checkpoint or a long record. It is needed until a checkpoint at or past `position` replaces it. */
export interface LogObject {
  readonly objectKey: string;
  readonly position: number;
}

/** What the log adds up to. It holds nothing of etcd's, so it means the same in a rebuilt cluster. */
export interface State {
  /** The number of records, counting conflicts and housekeeping, which take no version. */
  readonly position: number;
  readonly snapshot: Snapshot;
  readonly retired: Retirements;
  readonly logObjects: readonly LogObject[];
}

export function initialState(catalogId: string): State {
  const databases = new Map([['default', { id: catalogId, name: 'default', tables: new Map() }]]);
  return {
    position: 0,
    snapshot: { timeMs: 0, warehouses: new Map(), version: 0, databases },
    retired: undefined,
    logObjects: [],
  };
}

/** A commit that conflicts leaves the snapshot the same object. */
export function applyRecord(state: State, { action, timeMs, objectKey }: LogRecord): State {
  const position = state.position + 1;
  let { snapshot, retired, logObjects } = state;
  const retire = (objectKeys: readonly string[]) => {
    if (objectKeys.length === 0) return;
    retired = { last: { position, version: snapshot.version, timeMs, objectKeys }, earlier: retired };
  };

  if (objectKey !== undefined) logObjects = [...logObjects, { objectKey, position }];
  switch (action.kind) {
    case 'commit': {
      const applied = applyChanges(snapshot, action.changes);
      snapshot = applied?.snapshot ?? snapshot;
      retire(applied?.retiredKeys ?? []);
      break;
    }
    case 'fold': {
      const isFolded = (object: LogObject) => object.position <= action.position;
      retire(logObjects.filter(isFolded).map((object) => object.objectKey));
      const checkpoint = { objectKey: action.objectKey, position: action.position };
      logObjects = [checkpoint, ...logObjects.filter((object) => !isFolded(object))];
      break;
    }
    case 'forget':
      retired = linkRetirements(listRetirements(retired).filter((retirement) => !isRetiredBy(retirement, action)));
      break;
    default:
      throw new QueryError('CORRUPTED_DATA', `Unknown catalog record ${JSON.stringify(action satisfies never)}`);
  }
  return { position, snapshot, retired, logObjects };
}

export function isRetiredBy(retirement: Retirement, limit: { position: number; timeMs: number }): boolean {
  return retirement.position <= limit.position && retirement.timeMs <= limit.timeMs;
}

/** Oldest first. */
export function listRetirements(retired: Retirements): Retirement[] {
  const list: Retirement[] = [];
  for (let link = retired; link; link = link.earlier) list.push(link.last);
  return list.reverse();
}

export function linkRetirements(list: readonly Retirement[]): Retirements {
  return list.reduce<Retirements>((earlier, last) => ({ last, earlier }), undefined);
}
