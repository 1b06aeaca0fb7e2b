/** Gives one table the rows of another's parts. Where both can read the same object, they share it. */
import { randomUUID } from 'node:crypto';
import type { Change, NewPart, Part, Table, TableSchema } from '#catalog';
import { QueryError } from '#common';
import {
  asMergeTree,
  definitionOf,
  derivedOf,
  engineOf,
  expiriesOf,
  isLocalSetting,
  keyElements,
  lacksColumn,
  lacksIndex,
  storedColumns,
  type TableScan,
} from '#parts';
import { type Expr, printExpr } from '#sql';
import type { Context } from '../context.ts';
import type { Keep } from '../writes/commit.ts';
import { expiryOf } from '../writes/merge.ts';
import { forEachPart, Rewriter } from '../writes/rewrite.ts';
import { writeWarehouse } from '../writes/write.ts';

export interface Copy {
  readonly from: Table;
  readonly parts: readonly Part[];
  readonly target: TableScan;
}

const keyText = (key: Expr | undefined) => keyElements(key).map(printExpr).join();

function requireSameStructure(...schemas: readonly [TableSchema, TableSchema]): void {
  const differ = (describe: (schema: TableSchema) => unknown) =>
    new Set(schemas.map((it) => JSON.stringify(describe(it)))).size > 1;
  if (schemas.some((schema) => engineOf(schema)?.family !== 'mergeTree')) {
    throw new QueryError('NOT_IMPLEMENTED', 'Parts can move only between tables of the MergeTree family');
  }
  if (
    differ((schema) =>
      storedColumns(schema)
        .map(({ name, type }) => `${name} ${type}`)
        .sort(),
    )
  ) {
    throw new QueryError('INCOMPATIBLE_COLUMNS', 'Tables have different structure');
  }
  if (differ((schema) => keyText(definitionOf(schema).orderBy ?? definitionOf(schema).primaryKey))) {
    throw new QueryError('BAD_ARGUMENTS', 'Tables have different ordering');
  }
  if (differ((schema) => keyText(definitionOf(schema).primaryKey ?? definitionOf(schema).orderBy))) {
    throw new QueryError('BAD_ARGUMENTS', 'Tables have different primary key');
  }
  if (differ((schema) => keyText(definitionOf(schema).partitionBy))) {
    throw new QueryError('BAD_ARGUMENTS', 'Tables have different partition key');
  }
}

/** All that decides what a part's files mean. */
function layoutOf(schema: TableSchema): string {
  const { engine, indexes, projections, settings } = asMergeTree(definitionOf(schema));
  const columns = storedColumns(schema).map(({ id, name }) => [id, name]);
  const granularity = settings.filter((setting) => isLocalSetting(setting) && setting.name.includes('granularity'));
  return JSON.stringify([columns, engine, indexes, projections, granularity]);
}

/** The changes that add the rows, in their order. */
export async function copyParts(
  { from, parts, target }: Copy,
  keep: Keep,
  context: Context,
): Promise<(Change & { kind: 'changeParts' })[]> {
  const { schema } = from;
  requireSameStructure(schema, target.schema);
  const isSameLayout = layoutOf(schema) === layoutOf(target.schema);
  const isSameTtl = JSON.stringify(expiriesOf(schema)) === JSON.stringify(expiriesOf(target.schema));
  const canShare = (part: Part) =>
    isSameLayout &&
    !storedColumns(schema).some((column) => lacksColumn(part, column)) &&
    ![...derivedOf(schema).keys()].some((name) => lacksIndex(part, schema, name));
  const rewriter = new Rewriter(context, { ...context, warehouse: writeWarehouse(context) }, keep);
  const change = { kind: 'changeParts', tableId: target.id, schemaVersion: target.schemaVersion, remove: [] } as const;
  const copies = await forEachPart(parts, async (part) => {
    if (!canShare(part)) return { ...change, add: await rewriter.convert(part, from, target, 'name') };
    const expiresMs = isSameTtl ? expiryOf(part, from) : 0;
    const own = {
      id: randomUUID(),
      lastId: target.schema.lastId,
      expiresMs: Number.isFinite(expiresMs) ? expiresMs : undefined,
    };
    return { ...change, add: [{ ...part, ...own }], copiedFrom: from.id };
  });
  // Each change that shares costs a look at all of the source's parts.
  const runs: (Change & { kind: 'changeParts'; add: NewPart[] })[] = [];
  for (const copy of copies as typeof runs) {
    const last = runs.at(-1);
    if (last && last.copiedFrom === copy.copiedFrom) last.add.push(...copy.add);
    else runs.push(copy);
  }
  return runs;
}
