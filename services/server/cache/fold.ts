/** Merges first-stage results into one of the same form, with each group once. */
import { writeFile } from 'node:fs/promises';
import { present } from '#common';
import type { KernelProcess } from '#kernel';
import { anyFieldType, castTo, decline, fileSource, named, type Split } from '#planner';
import {
  type Call,
  call,
  type Expr,
  identifier,
  integerLiteral,
  printExpr,
  printQuery,
  printSettings,
  type Select,
} from '#sql';

/** Lacks its FROM. */
export type Fold = Select;

/** Declines unless the first stage gives each group's keys, and aggregates that can be merged. */
export function foldOf({ partial, fields }: Split): Fold {
  if (partial.orderBy || partial.limit) decline('it takes the first rows');
  const exprs = partial.columns.map((column) => (column.kind === 'alias' ? column.expr : column));
  const field = (index: number) => identifier(present(fields[index]).name);
  const keys = partial.groupBy?.kind === 'keys' && partial.groupBy.keys !== 'ALL' ? partial.groupBy.keys : [];
  const isKey = (index: number) => partial.distinct || keys.some((key) => printExpr(key) === printExpr(field(index)));
  const merged = (expr: Call, own: Expr): Expr => {
    if (expr.name.endsWith('State')) return { ...expr, name: expr.name.replace(/State$/, 'MergeState'), args: [own] };
    const [, stem, conditional = ''] = /^(count|sum|min|max)(If)?$/.exec(expr.name) ?? decline('a sum is guarded');
    if (stem === 'count' || stem === 'sum') return call('sum', own);
    // A result of no rows holds its type's default, which is no candidate.
    const counter = printExpr(call(`count${conditional}`, ...expr.args));
    const rows = field(exprs.findIndex((it) => printExpr(it) === counter));
    return call(`${stem}If`, own, call('greater', rows, integerLiteral(0)));
  };
  const columns = exprs.map((expr, index) => {
    if (isKey(index)) return field(index);
    if (expr.kind !== 'call') decline('a column is neither a key nor an aggregate');
    return named(castTo(merged(expr, field(index)), present(fields[index]).type), present(fields[index]).name);
  });
  const by = fields.flatMap((_, index) => (isKey(index) ? field(index) : []));
  return { kind: 'select', columns, groupBy: by.length > 0 ? { kind: 'keys', keys: by } : undefined };
}

const settings = printSettings([
  anyFieldType,
  { name: 'prefer_column_name_to_alias', value: integerLiteral(1) },
  { name: 'max_threads', value: integerLiteral(1) },
]);

export function runFold(
  process: KernelProcess,
  fold: Fold,
  { format, structure }: Split,
  chunks: readonly Uint8Array[],
): Promise<Uint8Array> {
  return process.withScratchFile(async (path) => {
    await writeFile(path, chunks);
    const sql = printQuery({ ...fold, from: { source: fileSource(path, structure, format) } });
    return new Uint8Array((await process.run(`${sql} FORMAT ${format} SETTINGS ${settings}`)).bytes);
  });
}
