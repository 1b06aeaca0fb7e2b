/** ClickHouse's table engines, and how each is kept here. Every table that holds rows is a MergeTree to the kernel. */
import type { TableSchema } from '#catalog';
import { call, type Engine, type TableDefinition } from '#sql';
import { definitionOf } from './schema.ts';

const mergeTrees =
  /^(Replicated|Shared)?((Replacing|Summing|Aggregating|Collapsing|VersionedCollapsing|Coalescing)?MergeTree)$/;

export type EngineFamily =
  | 'mergeTree'
  /** Rows in the order of their arrival. */
  | 'log'
  /** Keeps no rows. */
  | 'null'
  /** Stands for other tables, or for a table function. */
  | 'proxy';

const otherEngines = new Map<string, EngineFamily>([
  ...['Memory', 'Log', 'TinyLog', 'StripeLog', 'Set', 'Join'].map((name) => [name, 'log'] as const),
  ['Null', 'null'],
  ...['Distributed', 'Buffer', 'Merge', 'GenerateRandom'].map((name) => [name, 'proxy'] as const),
]);

export interface EngineInfo {
  readonly family: EngineFamily;
  /** Whether merges and FINAL fold rows that have one key. */
  readonly folds: boolean;
  readonly isReplicated: boolean;
  /** The kernel's engine for its parts. */
  readonly local: Engine;
}

export function engineInfo({ name, args }: Engine): EngineInfo | undefined {
  const [, replication, local, folding] = mergeTrees.exec(name) ?? [];
  if (local === undefined) {
    const family = otherEngines.get(name);
    return family && { family, folds: false, isReplicated: false, local: { name: 'MergeTree', args: [] } };
  }
  // They say where ClickHouse would keep the replica's log.
  const hasPath = replication && args.slice(0, 2).some((it) => it.kind === 'literal' && it.type === 'string');
  return {
    family: 'mergeTree',
    folds: folding !== undefined,
    isReplicated: replication !== undefined,
    local: { name: local, args: args.slice(hasPath ? 2 : 0) },
  };
}

/** Undefined for a view or a dictionary that has no rows of its own. */
export function engineOf(schema: TableSchema): EngineInfo | undefined {
  const { engine } = definitionOf(schema);
  return engine && engineInfo(engine);
}

export function holdsParts(schema: TableSchema): boolean {
  const family = engineOf(schema)?.family;
  return family === 'mergeTree' || family === 'log';
}

/** The definition as a MergeTree that the kernel can create. */
export function asMergeTree(definition: TableDefinition): TableDefinition {
  const info = definition.engine && engineInfo(definition.engine);
  if (info?.family === 'mergeTree') return { ...definition, engine: info.local };
  const { columns, constraints, comment } = definition;
  return {
    columns,
    constraints,
    comment,
    indexes: [],
    settings: [],
    engine: { name: 'MergeTree', args: [] },
    orderBy: call('tuple'),
  };
}
