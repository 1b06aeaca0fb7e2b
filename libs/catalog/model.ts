/** What the catalog holds. All of it is immutable JSON data, and its stored form is versioned. */

/** A commit's place in the order of all commits. */
export type Version = number;

export interface Column {
  /** Never reused within a table, so that data survives a rename and a reused name finds none. */
  readonly id: number;
  readonly name: string;
  readonly type: string;
  /**
   * Set if ALTER added the column. In a part from before then it reads as its default, or as a constant that no later
   * default changes (if absent, the type's own). `rewritten` says that no such part may exist.
   */
  readonly backfill?: 'default' | 'rewritten' | { readonly constant?: string };
}

export interface TableSchema {
  /** Absent for a table. */
  readonly kind?: 'view' | 'materializedView' | 'dictionary' | 'cube';
  /** With a kind, the SQL that follows the name in its CREATE. */
  readonly statement?: string;
  readonly columns: readonly Column[];
  /** The SQL that follows the name in CREATE TABLE, with every column's type spelled out. */
  readonly definition: string;
  /** The type of each element of the partition key. */
  readonly partitionTypes?: readonly string[];
  /** When CREATE or ALTER made it. */
  readonly createdMs?: number;
  /** The last id that ALTER gave out, to a column, a skip index or the TTL. A part that is older lacks that thing. */
  readonly lastId?: number;
  /** For the skip indexes, by name, and the projections, by `NAME.proj`, that ALTER has added or outdated. */
  readonly indexIds?: Readonly<Record<string, number>>;
  readonly ttlId?: number;
  /** For a cube. */
  readonly layout?: CubeLayout;
}

/** An expression over a cube's tables, and the type that the kernel gave it. */
export interface CubeField {
  readonly sql: string;
  readonly type: string;
}

export interface CuboidLayout {
  /** Places among the cube's dimensions, in the order by which its rows are sorted. */
  readonly dimensions: readonly number[];
  /** Estimates, of its rows once all parts are rolled up and of all that it stores. */
  readonly rows: number;
  readonly bytes: number;
}

/** What a cube stores. It is worked out again when its tables change their columns, or grow much. */
export interface CubeLayout {
  /** Of the cube's query, and of the columns that it read when this was made. */
  readonly stamp: string;
  readonly dimensions: readonly CubeField[];
  /** The first counts rows. */
  readonly measures: readonly CubeField[];
  readonly cuboids: readonly CuboidLayout[];
  /** Those of the fact table, on which the estimates rest. */
  readonly factRows: number;
  readonly joinedRows?: readonly number[];
}

/** One cuboid over some parts of the fact table. */
export interface Piece {
  /** Follows from its cuboid, `joined` and sources, so that building it twice is a conflict. */
  readonly id: string;
  /** The id of the cuboid, which stands for all that decides its columns. */
  readonly cuboid: string;
  /** Stands for the rows that the joined tables had. */
  readonly joined: string;
  /** Ids of parts of the fact table. With several, it is a batch of small ones or a rollup. */
  readonly sources: readonly string[];
  /** Ids of the cube's own parts that hold its rows. It has none if no row was left. */
  readonly partIds: readonly string[];
  /** The places, among the cube's tables, of those in which no join key was there twice. */
  readonly uniqueJoins: readonly number[];
  /** Whether every key was unique, and each row of its sources is in it. */
  readonly keepsRows: boolean;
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
  /** That of the schema under which it was written. */
  readonly lastId?: number;
  /** The ids of that schema's columns which a merge left out, since they had expired or never had a value. */
  readonly absent?: readonly number[];
  readonly statistics?: {
    readonly type: 'Wide' | 'Compact';
    readonly marks: number;
    readonly compressedBytes: number;
    readonly uncompressedBytes: number;
    readonly createdMs: number;
  };
  /** Its table's engine has nothing left to fold within it. */
  readonly isFolded?: true;
  /** When a merge would next find something expired in it. */
  readonly expiresMs?: number;
  /** The ids of the parts that it was merged from, if it has exactly their rows. Kept only where it replaces just those. */
  readonly mergedFrom?: readonly string[];
}

export interface Part extends NewPart {
  /** The commit that added it. */
  readonly version: Version;
  /** As ClickHouse would name it. Absent if it was stored in format 1. */
  readonly name?: string;
}

export interface Mutation {
  /** The commit that made it. */
  readonly version: Version;
  readonly timeMs: number;
  readonly command: string;
  /** The number that ends the names of the parts which it wrote. */
  readonly block: number;
}

/** What one insert gave one partition, by its hash. */
export type Block = readonly [partitionId: string, hash: string];

export interface Table {
  /** Unique for all time: a table that is dropped and created again has another. */
  readonly id: string;
  readonly database: string;
  readonly name: string;
  readonly schema: TableSchema;
  /** The commit that last set the schema, the name or `isDetached`. */
  readonly schemaVersion: Version;
  /** The commit that last changed the set of parts. */
  readonly dataVersion: Version;
  /** Set while only merges that kept every row have changed the parts: the data version before them. */
  readonly rowsVersion?: Version;
  /** In commit order. A merged part stands where the first of its inputs stood. */
  readonly parts: readonly Part[];
  /** The last number that went into a part's name. */
  readonly lastBlock?: number;
  /** Kept, but not read. */
  readonly detachedParts?: readonly Part[];
  /** Hidden until ATTACH TABLE. Its name stays taken. */
  readonly isDetached?: boolean;
  /** The most recent, oldest first. */
  readonly mutations?: readonly Mutation[];
  /** Those that a repeated insert is compared with, oldest first. */
  readonly recentBlocks?: readonly (readonly [...Block, timeMs: number])[];
  /** For a cube, what its parts are. */
  readonly pieces?: readonly Piece[];
}

export interface Database {
  readonly id: string;
  readonly name: string;
  readonly comment?: string;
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

/** A table at one version of its schema. Without a version, at that which the same commit has just set. */
interface OfTable {
  readonly tableId: string;
  readonly schemaVersion?: Version;
}

/** Each change names what it depends on. If that no longer holds, its whole commit is a conflict. */
export type Change =
  | { readonly kind: 'createDatabase'; readonly id: string; readonly name: string; readonly comment?: string }
  | { readonly kind: 'renameDatabase'; readonly id: string; readonly name: string }
  | { readonly kind: 'dropDatabase'; readonly id: string }
  | {
      readonly kind: 'createTable';
      readonly id: string;
      readonly databaseId: string;
      readonly name: string;
      readonly schema: TableSchema;
      readonly parts: readonly NewPart[];
    }
  | { readonly kind: 'dropTable'; readonly id: string; readonly schemaVersion?: Version }
  /** Makes a new schema version, also if it sets nothing. With `dataVersion`, the parts must be as they were then. */
  | (OfTable & {
      readonly kind: 'alterTable';
      readonly dataVersion?: Version;
      readonly databaseId?: string;
      readonly set: Partial<Pick<Table, 'name' | 'schema' | 'isDetached'>>;
    })
  /** A conflict if its name is taken, its database is gone, or it has been collected. */
  | { readonly kind: 'undropTable'; readonly id: string }
  /** Without `expectedVersion`, the warehouse must not exist. */
  | { readonly kind: 'putWarehouse'; readonly warehouse: NewWarehouse; readonly expectedVersion?: Version }
  | { readonly kind: 'dropWarehouse'; readonly name: string }
  /** Whatever parts it has by then, and the tokens and blocks that they came with. */
  | (OfTable & { readonly kind: 'dropParts'; readonly partitionId?: string })
  /** Only those tokens and blocks. */
  | (OfTable & { readonly kind: 'forgetInserts'; readonly partitionId?: string })
  | (OfTable & {
      readonly kind: 'changeDetached';
      readonly add: readonly NewPart[];
      readonly remove: readonly string[];
    })
  /** The only change of a cube's parts, which come and go with their pieces. */
  | (OfTable & {
      readonly kind: 'changePieces';
      /** An id that the cube still has is a conflict. */
      readonly add: readonly Piece[];
      /** Piece ids. */
      readonly remove: readonly string[];
      /** Each belongs to one added piece, which can also take over parts of a removed one. */
      readonly parts: readonly NewPart[];
    })
  /** Comes before the changes that swap its parts. */
  | (OfTable & { readonly kind: 'noteMutation'; readonly command: string })
  /** A conflict if the table has one of them already, once it has forgotten those from before `sinceMs`. */
  | (OfTable & {
      readonly kind: 'noteBlocks';
      readonly blocks: readonly Block[];
      readonly countMax: number;
      readonly sinceMs: number;
    })
  | (OfTable & {
      readonly kind: 'changeParts';
      /** The id of a table that has the added parts' objects. They are then shared with it. */
      readonly copiedFrom?: string;
      /** An id that the table already has is a conflict. */
      readonly add: readonly NewPart[];
      /** Part ids. Empty for an append, which then conflicts with no other append or merge. */
      readonly remove: readonly string[];
      /** A commit that gives one table the same token twice is rejected. */
      readonly deduplicationTokens?: readonly string[];
    });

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
