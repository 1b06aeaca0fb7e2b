/** The records of the log, and what they add up to. None of it is etcd's, so it means the same in a rebuilt cluster. */
import { type Contents, initialContents } from './draft.ts';
import type { Change, Version } from './model.ts';
import type { TableTokens } from './tokens.ts';

/** A version, and when it was made. */
export interface Stamp {
  readonly version: Version;
  readonly timeMs: number;
}

/** A stretch of the log, from one checkpoint to the next. The first has no objects: it starts from nothing. */
export interface Era extends Stamp {
  /** It starts after this many records. */
  readonly position: number;
  readonly checkpointKey?: string;
  /** The object with the commits of the era before. */
  readonly historyKey?: string;
}

export type Action =
  /** Its tokens are digests. */
  | { readonly kind: 'commit'; readonly changes: readonly Change[]; readonly tokenLifeMs?: number }
  | { readonly kind: 'fold'; readonly era: Era }
  /** No snapshot before `floor` will be read again. */
  | { readonly kind: 'raise'; readonly floor: Stamp }
  /** The objects that were condemned up to `position` are deleted. */
  | { readonly kind: 'forget'; readonly position: number };

export interface LogRecord {
  readonly id: string;
  /** By its writer's clock. */
  readonly timeMs: number;
  readonly action: Action;
  /** The object that held the action, if it was too long for the key-value store. */
  readonly objectKey?: string;
}

/** What became of a record: the version that it made, the indexes of its tokens that were duplicates, or null. */
export type Verdict = Version | readonly number[] | null;

/** Objects that no snapshot needs from `version` on. */
export interface Retirement extends Stamp {
  readonly objectKeys: readonly string[];
}

export interface ObjectsAt {
  readonly position: number;
  readonly objectKeys: readonly string[];
}

export interface State extends Contents {
  /** The number of records, counting conflicts and housekeeping, which take no version. */
  readonly position: number;
  /** The earliest snapshot that can be read. */
  readonly floor: Stamp;
  /** Oldest first, from the one that holds the floor. */
  readonly eras: readonly Era[];
  /** Oldest first, all above the floor. */
  readonly retired: readonly Retirement[];
  /** Long records' objects, which are needed until a checkpoint covers them. */
  readonly recordObjects: readonly ObjectsAt[];
  /** Waiting to be deleted. */
  readonly condemned: readonly ObjectsAt[];
  readonly tokens: readonly TableTokens[];
}

export function initialState(catalogId: string): State {
  const floor = { version: 0, timeMs: 0 };
  const lists = { retired: [], recordObjects: [], condemned: [], tokens: [] };
  return { ...initialContents(catalogId), position: 0, floor, eras: [{ ...floor, position: 0 }], ...lists };
}
