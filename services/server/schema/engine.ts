/** Checks the ENGINE of CREATE TABLE, and brings its other spellings into one form. */
import { present, QueryError } from '#common';
import { engineInfo } from '#parts';
import { checkStandalone, findSetting } from '#planner';
import { call, type Engine, type Expr, fromByteString, printExpr, stringLiteral, type TableDefinition } from '#sql';
import type { Context } from '../context.ts';

/** The fewest and the most, for the engines whose arguments the kernel never sees. */
const argumentCounts: Readonly<Record<string, readonly [number, number]>> = {
  Distributed: [3, 5],
  Buffer: [9, 12],
  Merge: [1, 2],
  GenerateRandom: [0, 3],
  Join: [3, 100],
};

const isInteger = (expr: Expr | undefined) => expr?.kind === 'literal' && expr.type === 'integer';

/** `MergeTree(date, [sampling,] key, granularity, ...)`. */
function fromOldForm(definition: TableDefinition, engine: Engine, own: readonly Expr[]): TableDefinition {
  const end = own.findIndex((argument, index) => index >= 2 && isInteger(argument));
  const granularity = own[end];
  if (end > 3 || granularity?.kind !== 'literal' || definition.orderBy || definition.partitionBy) return definition;
  return {
    ...definition,
    engine: { ...engine, args: [...engine.args.slice(0, -own.length), ...own.slice(end + 1)] },
    partitionBy: call('toYYYYMM', present(own[0])),
    orderBy: own[end - 1],
    sampleBy: end === 3 ? own[1] : undefined,
    settings: [...definition.settings, { name: 'index_granularity', value: granularity }],
  };
}

/** `currentDatabase()` and its kin mean what they mean now. */
async function evaluated(argument: Expr, { kernel, database }: Context): Promise<Expr> {
  if (argument.kind === 'identifier') return stringLiteral(argument.path.join('.'));
  if (argument.kind !== 'call' || argument.name === 'REGEXP') return argument;
  const sql = `SELECT toString(${printExpr(checkStandalone(argument, kernel.vocabulary))})`;
  const [[text = ''] = []] = await (await kernel.process()).rows(sql, { database });
  return stringLiteral(text);
}

export async function withCheckedEngine(given: TableDefinition, context: Context): Promise<TableDefinition> {
  const engine = given.engine ?? {
    name: findSetting(context.settings, 'default_table_engine') ?? 'MergeTree',
    args: [],
  };
  const { name, args } = engine;
  const info = engineInfo(engine);
  if (!info) throw new QueryError('UNKNOWN_STORAGE', `Table engine ${fromByteString(name)} is not supported`);
  const definition = { ...given, engine };
  const withEvaluated = async (count: number) => [
    ...(await Promise.all(args.slice(0, count).map((it) => evaluated(it, context)))),
    ...args.slice(count),
  ];
  if (info.family === 'mergeTree') {
    const final = { name, args: await withEvaluated(args.length - info.local.args.length) };
    return fromOldForm({ ...given, engine: final }, final, info.local.args);
  }

  const { orderBy, partitionBy, primaryKey, sampleBy, ttl, projections, indexes, columns } = definition;
  if (
    orderBy ||
    partitionBy ||
    primaryKey ||
    sampleBy ||
    ttl ||
    projections ||
    indexes[0] ||
    columns.some((it) => it.ttl)
  ) {
    throw new QueryError('BAD_ARGUMENTS', `Engine ${name} has no keys, TTL, indexes or projections. Use MergeTree`);
  }
  const [countMin, countMax] = argumentCounts[name] ?? [0, 0];
  if (args.length < countMin || args.length > countMax) {
    const count = countMax === 0 ? 'no' : `at least ${countMin} and at most ${countMax}`;
    throw new QueryError('NUMBER_OF_ARGUMENTS_DOESNT_MATCH', `Engine ${name} takes ${count} arguments`);
  }
  if (info.family !== 'proxy' || name === 'GenerateRandom') return definition;
  const database = name === 'Merge' && args.length === 1 ? [stringLiteral(context.database)] : [];
  return {
    ...definition,
    engine: { name, args: [...database, ...(await withEvaluated(name === 'Distributed' ? 3 : 2))] },
  };
}
