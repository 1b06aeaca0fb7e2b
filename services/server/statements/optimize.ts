/** OPTIMIZE: merges the parts of each partition into one. */
import type { Table } from '#catalog';
import { onceAborted, present, QueryError } from '#common';
import { definitionOf, keyElements } from '#parts';
import { checkStandalone, requireTable } from '#planner';
import { call, printExpr, type Statement, stringLiteral } from '#sql';
import { type Context, done, type Outcome } from '../context.ts';
import { merge, Overtaken, partitionsOf } from '../writes/merge.ts';
import { listedColumns, writeWarehouse } from './insert.ts';

type Optimize = Statement & { kind: 'optimize' };

async function partitionId(
  { partition }: Optimize,
  { schema }: Table,
  { kernel }: Context,
): Promise<string | undefined> {
  if (!partition || partition === 'ALL') return undefined;
  if ('id' in partition) return partition.id;
  if ('part' in partition) throw new QueryError('SYNTAX_ERROR', 'OPTIMIZE takes a partition, and not a part');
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

export async function optimize(statement: Optimize, context: Context): Promise<Outcome> {
  const { catalog, client, signal } = context;
  const { deduplicate } = statement;
  const merged = new Set<string>();
  for (let snapshot = catalog.latest(); ; snapshot = await catalog.snapshot()) {
    onceAborted(signal, await catalog.pin(snapshot));
    const table = requireTable({ ...context, snapshot }, statement.table);
    const only = await partitionId(statement, table, context);
    const deduplicateBy = deduplicate && listedColumns(table.schema, deduplicate === 'ALL' ? undefined : deduplicate);
    try {
      for (const [id, parts] of partitionsOf(table)) {
        if (merged.has(id) || (only ?? id) !== id || (parts.length === 1 && !deduplicate)) continue;
        await merge(context, { warehouse: writeWarehouse(context), table, parts, deduplicateBy, client, signal });
        merged.add(id);
      }
      return done;
    } catch (error) {
      if (!(error instanceof Overtaken)) throw error;
    }
  }
}
