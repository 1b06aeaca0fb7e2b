import type { ObjectStore } from '#vfs';
import type { Change, ClaimInfo, CommitOutcome, DroppedTable, Member, MemberInfo, Snapshot, Version } from './model.ts';

export interface CatalogOptions {
  /** A folder, or etcd's members as `http://HOST:2379[,more]`. */
  readonly location: string;
  /** Stays the caller's to close, after the catalog. */
  readonly store: ObjectStore;
  /** How long etcd waits for a silent process before it counts as dead. 5 unless given. */
  readonly leaseSeconds?: number;
  /** How long earlier snapshots and dropped tables stay. One day unless given. */
  readonly retentionMs?: number;
  /** On etcd, take turns with the other processes that set this to keep the backup current. */
  readonly backsUp?: boolean;
  /** Refuse to start a new catalog. */
  readonly mustExist?: boolean;
  /** How many short records are folded into a checkpoint at a time. A long one counts as several. */
  readonly recordsPerCheckpoint?: number;
  /** The deadline of one call to etcd. A read keeps trying for twice as long. */
  readonly callMsMax?: number;
  /** The clock that stamps commits. */
  readonly now?: () => number;
}

export type Moment = { readonly version: Version } | { readonly timeMs: number };

/** The last commit that a backup holds. */
export type BackupPoint = Pick<Snapshot, 'version' | 'timeMs'>;

export interface Membership {
  readonly id: string;
  /** Never rejects: if etcd is away, the member is removed when it is back. */
  leave(): Promise<void>;
}

export interface Claim {
  /** False once it is released or its lease is known to be lost. A paused process learns that late. */
  isHeld(): boolean;
  /** Never rejects: if etcd is away, the claim is released when it is back. */
  release(): Promise<void>;
}

/** Names that every process sees at once, and that stay until they are removed or a week old. */
export interface Marks {
  /** Returns the mark's value, which no other has. Undefined if the name is taken. */
  add(name: string): Promise<string | undefined>;
  get(name: string): Promise<string | undefined>;
  /** True only if this call removed the mark that has `value`. */
  remove(name: string, value: string): Promise<boolean>;
}

/** The store compared with the catalog. The lists hold object keys. */
export interface Audit {
  readonly version: Version;
  /** How many objects the catalog needs. */
  readonly needed: number;
  readonly missing: readonly string[];
  readonly wrongSized: readonly { readonly key: string; readonly bytes: number; readonly expectedBytes: number }[];
  /** What the next sweep deletes. */
  readonly orphans: readonly string[];
  /** Unreferenced objects from before a recent restore, which may hold the rows of commits that it lost. */
  readonly spared: readonly string[];
  /** Unreferenced objects that belong to no lease. They are never deleted. */
  readonly strangers: readonly string[];
}

export interface Catalog {
  readonly tenant: string;
  readonly marks: Marks;

  /** Shows every commit that was acknowledged before the call, by any process. */
  snapshot(): Promise<Snapshot>;
  /** What this process has seen so far. */
  latest(): Snapshot;
  /** The last snapshot at or before `moment`. Rejects with BAD_ARGUMENTS if collection has passed it. */
  snapshotAt(moment: Moment): Promise<Snapshot>;
  /**
   * Keeps a snapshot's objects until the result is called or this process's lease dies. Costs no round trip for a
   * current snapshot. Rejects with BAD_ARGUMENTS if collection has passed it.
   */
  pin(snapshot: Snapshot): Promise<() => void>;
  /** As of `latest()`, oldest first. */
  droppedTables(): readonly DroppedTable[];
  /** As of `latest()`. */
  hasToken(tableId: string, token: string): boolean;
  /** For a token that the table has had, the partitions that were dropped since, and so take its rows again. */
  reopenedPartitions(tableId: string, token: string): readonly string[] | undefined;

  /** Where new parts go. Their commit is `expired` once the lease that this process has now is dead. */
  uploadPrefix(): Promise<string>;
  /**
   * Moves on to another prefix, and leaves the uncommitted uploads of earlier ones to the sweep. A prefix stays valid
   * while any pin from its time is held, so a writer holds one until it has committed.
   */
  retireUploads(): Promise<void>;
  /** Atomic, and durable once `committed`. Changes apply in order. A rejection means that nothing was applied. */
  commit(changes: readonly Change[]): Promise<CommitOutcome>;

  /** Registers under this process's lease, and under each later one. A process can join in several roles. */
  join(info: MemberInfo): Promise<Membership>;
  /** The last known members, ordered by id. The array is the same while they are. */
  members(): readonly Member[];
  /** Undefined if it is held, also by this process. It ends with the lease that it was made under. */
  claim(name: string): Promise<Claim | undefined>;
  /** The last known claims, among them the catalog's own `catalog-backup` and `catalog-checkpoint`. */
  claims(): readonly ClaimInfo[];
  /** Calls `listener` after `members()` or `latest()` has changed, until the result is called. */
  onChange(listener: () => void): () => void;

  /**
   * Deletes what no snapshot within the retention, no pin and no backup needs, and returns how many objects. Leaves
   * the store alone when nothing is due. Safe to interrupt, and to run in several processes at once.
   */
  collectGarbage(overrides?: { readonly retentionMs?: number; readonly nowMs?: number }): Promise<number>;
  /** Lists the store, deletes dead leases' unreferenced objects, and returns how many. As safe as collection. */
  sweepOrphans(): Promise<number>;
  /** Changes nothing, and is right while others write. */
  audit(): Promise<Audit>;
  /** Backs up every commit that was acknowledged before the call. */
  backUp(): Promise<BackupPoint>;

  /** Waits for the commits under way, and gives up the lease. */
  close(): Promise<void>;
}
