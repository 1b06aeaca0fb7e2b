/** What a server asks of its workers. Requests are plain data, so a worker can be in this process or another. */
import type { NewPart } from '#catalog';
import type { Bytes } from '#common';
import type { TableScan } from '#parts';
import type { Query, Setting } from '#sql';

/** A bound query, and the parts that it reads. */
export interface Fragment {
  readonly query: Query;
  readonly tables: readonly TableScan[];
  /** The client's current database. */
  readonly database: string;
  /** For the kernel, and already checked. */
  readonly settings: readonly Setting[];
}

export type Route = 'compiled' | 'kernel';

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
}

export interface ExplainRequest {
  readonly mode: string;
  readonly options: readonly Setting[];
  readonly useCompiledEngine: boolean;
}

export interface ReadWorker {
  select(fragment: Fragment, options: ReadOptions, signal: AbortSignal): Promise<QueryResult>;
  /** Describes what the fragment's query selects from. */
  describe(fragment: Fragment, format: string, signal: AbortSignal): Promise<QueryResult>;
  /** A line each, as byte strings. A plan starts with the engine that would run it, and why. */
  explain(fragment: Fragment, request: ExplainRequest, signal: AbortSignal): Promise<string[]>;
}

export interface DataInsert {
  /** With no parts. */
  readonly table: TableScan;
  /** The client's current database. */
  readonly database: string;
  /** The columns that the rows fill, in order. */
  readonly columns: readonly string[];
  readonly settings: readonly Setting[];
}

export interface Merge {
  /** With the parts of one partition, in commit order. */
  readonly table: TableScan;
  /** Columns by which equal rows are dropped. */
  readonly deduplicateBy?: readonly string[];
}

/** Each call resolves once its parts are durable in the object store. They are invisible until the server commits. */
export interface WriteWorker {
  insertData(insert: DataInsert, format: string, data: Bytes, signal: AbortSignal): Promise<NewPart[]>;
  insertSelect(insert: DataInsert, source: Fragment, signal: AbortSignal): Promise<NewPart[]>;
  merge(merge: Merge, signal: AbortSignal): Promise<NewPart[]>;
}
