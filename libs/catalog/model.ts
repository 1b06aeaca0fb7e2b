/** What the catalog holds. All of it is immutable JSON data, and its stored form is versioned. */

/** A commit's place in the order of all commits. */
export type Version = number;

export interface Column {
  /** Never reused within a table, so that data survives a rename and a reused name finds none. */
  readonly id: number;
  readonly name: string;
  readonly type: string;
}

export interface TableSchema {
  readonly columns: readonly Column[];
  /** The SQL that follows the name in CREATE TABLE, with every column's type spelled out. */
  readonly definition: string;
  /** The type of each element of the partition key. */
  readonly partitionTypes?: readonly string[];
}

/** The smallest and largest value of an expression over a part, not counting NULL and NaN. */
export interface ValueRange {
  /** Absent when there is no such value. */
  readonly bounds?: readonly [min: string, max: string];
  readonly hasNull?: true;
  readonly hasNaN?: true;
}

/** A part that has been uploaded, but not yet committed. */
export interface NewPart {
  /** Unique for all time. */
  readonly id: string;
  readonly objectKey: string;
  readonly objectBytes: number;
  /** Where the index of the part's files starts in its object. */
  readonly indexOffset: number;
  readonly partitionId: string;
  /** The partition's value, as `system.parts` shows it. */
  readonly partition: string;
  readonly rows: number;
  /** By term: a column id, or an expression over column ids. */
  readonly ranges: Readonly<Record<string, ValueRange>>;
}

export interface Part extends NewPart {
  /** The commit that added it. */
  readonly version: Version;
}

export interface Table {
  /** Unique for all time: a table that is dropped and created again has another. */
  readonly id: string;
  readonly database: string;
  readonly name: string;
  readonly schema: TableSchema;
  /** The commit that last set the schema. */
  readonly schemaVersion: Version;
  /** The commit that last changed the set of parts. */
  readonly dataVersion: Version;
  /** In commit order. A merged part stands where the first of its inputs stood. */
  readonly parts: readonly Part[];
}

export interface Database {
  readonly id: string;
  readonly name: string;
  readonly tables: ReadonlyMap<string, Table>;
}

/** A table that can still be brought back. */
export interface DroppedTable {
  readonly table: Table;
  readonly databaseId: string;
  readonly droppedVersion: Version;
  readonly droppedMs: number;
}

export interface NewWarehouse {
  readonly name: string;
  readonly role: 'read' | 'write';
  readonly suspended: boolean;
  readonly settings: Readonly<Record<string, string>>;
}

export interface Warehouse extends NewWarehouse {
  /** The commit that last put it. */
  readonly version: Version;
}

/** The whole catalog at one version. What a commit did not touch keeps its identity in the next snapshot. */
export interface Snapshot {
  readonly version: Version;
  /** By the clock of the commit's writer, but never before the commit before it. 0 for version 0. */
  readonly timeMs: number;
  readonly databases: ReadonlyMap<string, Database>;
  /** `default` (read) and `default_write` (write) are always there, in those roles. */
  readonly warehouses: ReadonlyMap<string, Warehouse>;
}

/** Each change names what it depends on. If that no longer holds, its whole commit is a conflict. */
export type Change =
  | { readonly kind: 'createDatabase'; readonly id: string; readonly name: string }
  | { readonly kind: 'dropDatabase'; readonly id: string }
  | {
      readonly kind: 'createTable';
      readonly id: string;
      readonly databaseId: string;
      readonly name: string;
      readonly schema: TableSchema;
      readonly parts: readonly NewPart[];
    }
  | { readonly kind: 'dropTable'; readonly id: string }
  /** A conflict if its name is taken, its database is gone, or it has been collected. */
  | { readonly kind: 'undropTable'; readonly id: string }
  /** Without `expectedVersion`, the warehouse must not exist. */
  | { readonly kind: 'putWarehouse'; readonly warehouse: NewWarehouse; readonly expectedVersion?: Version }
  | { readonly kind: 'dropWarehouse'; readonly name: string }
  | {
      readonly kind: 'changeParts';
      readonly tableId: string;
      readonly schemaVersion: Version;
      /** An id that the table already has is a conflict. */
      readonly add: readonly NewPart[];
      /** Part ids. Empty for an append, which then conflicts with no other append or merge. */
      readonly remove: readonly string[];
      /** A commit that gives one table the same token twice is rejected. */
      readonly deduplicationTokens?: readonly string[];
    };

export type CommitOutcome =
  | { readonly kind: 'committed'; readonly version: Version }
  /** Nothing was applied. */
  | { readonly kind: 'conflict' }
  /** Nothing was applied, since an earlier commit carried these tokens. Takes precedence over a conflict. */
  | { readonly kind: 'duplicate'; readonly tokens: readonly string[] }
  /** Nothing was applied, since an object's lease is dead. Upload it again, under a new prefix. */
  | { readonly kind: 'expired' }
  /** The store could not be reached to find out. Nothing that the commit refers to may be deleted. */
  | { readonly kind: 'unknown'; readonly cause: unknown };

export interface MemberInfo {
  readonly role: 'server' | 'read-worker' | 'write-worker';
  readonly warehouse?: string;
  /** Stays with a worker's cache from one run to the next, and so decides which parts it is given. */
  readonly name?: string;
  readonly url: string;
}

export interface Member extends MemberInfo {
  /** Outlives a lost lease, but not the process. */
  readonly id: string;
}

export interface ClaimInfo {
  readonly name: string;
  /** The id that the holder's first `join` has, or would have. */
  readonly memberId: string;
}
