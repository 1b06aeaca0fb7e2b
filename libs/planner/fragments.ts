/** What a server asks of its workers. Requests are plain data, so a worker can be in this process or another. */
import type { NewPart } from '#catalog';
import type { Bytes, QueryError } from '#common';
import type { LocalPurpose, Lookup, Reading, TableScan } from '#parts';
import type { Assignment, Query, Setting } from '#sql';
import type { ResultColumn } from './describe.ts';

/** A bound query, and the parts that it reads. */
export interface Fragment {
  readonly query: Query;
  readonly tables: readonly TableScan[];
  readonly lookups?: readonly Lookup[];
  /** The client's current database. */
  readonly database: string;
  /** For the kernel, and already checked. */
  readonly settings: readonly Setting[];
}

/** The first of these that served any of a query. A worker knows only the last two. */
export type Route = 'cache' | 'cube' | 'compiled' | 'kernel';

export interface ReadStatistics {
  readonly rowsRead: number;
  readonly bytesRead: number;
}

/** A small result comes whole. A stream can still fail, and must be read to its end or returned. */
export type QueryResult =
  | { readonly route: Route; readonly body: Uint8Array; readonly statistics: ReadStatistics }
  | { readonly route: Route; readonly body: AsyncGenerator<Uint8Array, ReadStatistics> };

export interface ReadOptions {
  readonly format: string;
  readonly useCompiledEngine: boolean;
  /** The result goes to a second stage, which gives LowCardinality back to columns that come without it. */
  readonly isPartial?: true;
  /** The query as it was before it was rewritten for the kernel's faults, which the compiled engine lacks. */
  readonly unguarded?: Query;
}

export interface ExplainRequest extends Pick<ReadOptions, 'unguarded'> {
  readonly mode: string;
  readonly options: readonly Setting[];
  readonly useCompiledEngine: boolean;
}

export interface ReadWorker {
  select(fragment: Fragment, options: ReadOptions, signal: AbortSignal): Promise<QueryResult>;
  /** Fetches what queries are likely to need of parts that are about to replace others. */
  preload(table: TableScan, signal: AbortSignal): Promise<void>;
  /** Describes what the fragment's query selects from. */
  describe(fragment: Fragment, format: string, signal: AbortSignal): Promise<QueryResult>;
  /** A line each, as byte strings. A plan starts with the engine that would run it, and why. */
  explain(fragment: Fragment, request: ExplainRequest, signal: AbortSignal): Promise<string[]>;
}

/** Takes the rows that one table of a flow gets, and gives the result of its query to another. */
export interface FlowView {
  readonly name: string;
  /** Places among the tables, where 0 is the destination's own. */
  readonly from: number;
  readonly to: number;
  readonly query: Query;
}

/** What else becomes of the rows of an insert. */
export interface Flow {
  /** Those after the destination's own. */
  readonly tables: readonly TableScan[];
  readonly views: readonly FlowView[];
  /** All that views, defaults and the insert's own query read. Absent if only that query reads anything. */
  readonly reading?: Reading;
  /** Set if each insert's rows are to be hashed. */
  readonly hashedColumns?: readonly ResultColumn[];
}

export interface Destination {
  readonly table: TableScan;
  /** Of the objects to upload. It ties them to the lease of the server that will commit them. */
  readonly keyPrefix: string;
  /** Set if the rows have been stored before, and are only written again. */
  readonly purpose?: LocalPurpose;
  readonly flow?: Flow;
}

/** How to read one INSERT's rows. */
export interface DataInsert {
  /** The client's current database. */
  readonly database: string;
  /** The columns that the rows fill, in order. */
  readonly columns: readonly string[];
  readonly settings: readonly Setting[];
}

export interface SmallInsert extends DataInsert {
  readonly format: string;
  readonly data: Uint8Array;
}

export interface Written {
  /** Of the destination's table, and then of each table of its flow. */
  readonly parts: NewPart[][];
  /** Of each insert's rows, or empty. */
  readonly hashes: string[];
}

/** Its parts hold the rows of every insert that has no error, and of no other. */
export interface GroupResult extends Written {
  /** For each insert, its number of rows or why it was refused. */
  readonly outcomes: (number | QueryError)[];
}

export interface MergeRequest {
  /** Rows that are equal in these columns are dropped. */
  readonly deduplicateBy?: readonly string[];
  /** Drops the rows that a ReplacingMergeTree marks as deleted. */
  readonly cleanup?: boolean;
  /** In place of a merge, gives columns of the one part new values. */
  readonly assignments?: readonly Assignment[];
  readonly appliesTtl?: boolean;
}

/** Each call resolves once its parts are durable in the object store. They are invisible until the server commits. */
export interface WriteWorker {
  insertData(to: Destination, insert: DataInsert, format: string, data: Bytes, signal: AbortSignal): Promise<Written>;
  /** Writes inserts that fill the same columns into one part for each partition. */
  insertGroup(to: Destination, inserts: readonly SmallInsert[], signal: AbortSignal): Promise<GroupResult>;
  insertQuery(to: Destination, insert: DataInsert, source: Fragment, signal: AbortSignal): Promise<Written>;
  /** The same, for a destination that has no flow. */
  insertSelect(to: Destination, insert: DataInsert, source: Fragment, signal: AbortSignal): Promise<NewPart[]>;
  /** Merges the destination's parts, which are of one partition. */
  merge(to: Destination, request: MergeRequest, signal: AbortSignal): Promise<NewPart[]>;
  /** Runs a query whose rows are a part's id and a count. */
  countMatches(source: Fragment, signal: AbortSignal): Promise<Record<string, number>>;
}
