/** OPTIMIZE: merges the parts of each partition into one. */
import type { Part, Snapshot, Table } from '#catalog';
import { memoize, present, QueryError } from '#common';
import { definitionOf, keyElements, tableScan } from '#parts';
import { checkStandalone, requireTable } from '#planner';
import { call, printExpr, type Statement, stringLiteral } from '#sql';
import { type Context, commit, done, type Outcome } from '../context.ts';
import { listedColumns, sameTable } from './insert.ts';

type Optimize = Statement & { kind: 'optimize' };

async function partitionId(
  { partition }: Optimize,
  { schema }: Table,
  { kernel }: Context,
): Promise<string | undefined> {
  if (!partition || 'id' in partition) return partition?.id;
  const types = schema.partitionTypes ?? [];
  const values = keyElements(checkStandalone(partition.value, kernel.vocabulary));
  if (values.length !== keyElements(definitionOf(schema).partitionBy).length) {
    throw new QueryError(
      'BAD_ARGUMENTS',
      `The partition key has ${types.length} elements, and ${values.length} were given`,
    );
  }
  if (values.length === 0) return 'all';
  const typed = values.map((value, index) => call('CAST', value, stringLiteral(present(types[index]))));
  const [row] = await (await kernel.process()).rows(`SELECT ${printExpr(call('partitionId', ...typed))}`);
  return row?.[0];
}

/** Another statement replaced an input first. */
class Overtaken extends Error {}

async function mergePartition(
  statement: Optimize,
  table: Table,
  parts: readonly Part[],
  context: Context,
): Promise<void> {
  const { deduplicate } = statement;
  const deduplicateBy = deduplicate && listedColumns(table.schema, deduplicate === 'ALL' ? undefined : deduplicate);
  const add = await context.writeWorker.merge({ table: tableScan(table, parts), deduplicateBy }, context.signal);
  const remove = parts.map((part) => part.id);
  const decide = (snapshot: Snapshot) => {
    const current = new Set(sameTable(table, statement.table, snapshot, context).parts.map((part) => part.id));
    if (!remove.every((id) => current.has(id))) throw new Overtaken();
    return [{ kind: 'changeParts', tableId: table.id, schemaVersion: table.schemaVersion, add, remove } as const];
  };
  await commit(context, decide, add);
}

export async function optimize(statement: Optimize, context: Context): Promise<Outcome> {
  const table = requireTable(context, statement.table);
  const only = await partitionId(statement, table, context);
  const partitions = new Map<string, Part[]>();
  for (const part of table.parts) memoize(partitions, part.partitionId, (): Part[] => []).push(part);
  try {
    for (const [id, parts] of partitions) {
      const isWanted = (only === undefined || id === only) && (parts.length > 1 || statement.deduplicate);
      if (isWanted) await mergePartition(statement, table, parts, context);
    }
    return done;
  } catch (error) {
    if (!(error instanceof Overtaken)) throw error;
    return optimize(statement, { ...context, snapshot: await context.catalog.snapshot() });
  }
}
