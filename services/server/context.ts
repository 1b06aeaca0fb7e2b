import type { Catalog, Part, Table, Version } from '#catalog';
import type { CompiledEngine } from '#engine';
import type { Kernel } from '#kernel';
import type { Schemas } from '#parts';
import type { Constants, Describer, Namespace, QueryResult } from '#planner';
import type { Setting } from '#sql';
import type { ObjectStore } from '#vfs';
import type { Jobs } from './background/jobs.ts';
import type { ResultCache } from './cache/result-cache.ts';
import type { Warehouses } from './compute/warehouses.ts';
import type { CubeBuilder } from './cubes/build/builder.ts';
import type { Router } from './cubes/route.ts';
import type { Processes } from './processes.ts';
import type { QueryLog } from './query-log.ts';
import type { InsertGroups } from './writes/groups.ts';
import type { Transaction } from './writes/transaction.ts';

/** What committing and writing need. */
export interface Storage {
  readonly catalog: Catalog;
  readonly store: ObjectStore;
  readonly kernel: Kernel;
  readonly warehouses: Warehouses;
}

/** What a server works with. */
export interface Services extends Storage {
  readonly schemas: Pick<Schemas, 'define'>;
  /** For second stages, in a server that can have any. */
  readonly engine?: CompiledEngine;
  readonly describer: Describer;
  readonly constants: Constants;
  readonly processes: Processes;
  readonly queryLog: QueryLog;
  readonly groups: InsertGroups;
  readonly jobs: Jobs;
  readonly cubeBuilder: CubeBuilder;
  readonly results: ResultCache;
  readonly router: Router;
}

/** One statement's view of the world. */
export interface Context extends Services, Namespace {
  readonly queryId: string;
  /** Who takes turns with whom in a queue. */
  readonly client: string;
  /** All that apply to the statement, ours too, with later ones winning. */
  readonly settings: readonly Setting[];
  /** Those of them that the kernel sees. */
  readonly kernelSettings: readonly Setting[];
  /** The output format's canonical name. */
  readonly format: string;
  readonly transaction?: Transaction;
  /** Tells the query log of a table that the statement reads, and of the parts that pruning left. */
  onRead?(table: Table, parts: readonly Part[]): void;
  /** Tells it of a cuboid that answers. */
  onCuboid?(id: string): void;
  /** Aborts when the statement is over, for whatever reason. */
  readonly signal: AbortSignal;
}

export type Outcome =
  | { readonly kind: 'rows'; readonly result: QueryResult }
  | {
      readonly kind: 'done';
      /** The commit that it made. */
      readonly version?: Version;
      readonly written?: { readonly rows: number; readonly bytes: number };
    };

export const done: Outcome = { kind: 'done' };
