/** Makes `_part` the name that `system.parts` shows. The kernel's own name for a part differs from worker to worker. */
import { QueryError } from '#common';
import { localDatabase, partName, type TableScan } from '#parts';
import { call, type Expr, identifier, mapChildren, mapSelect, type Query, type Select, stringLiteral } from '#sql';
import { mapDeep, visitDeep } from './deep.ts';

function nameOfPart({ parts }: TableScan, qualifier: readonly string[]): Expr {
  const list = (texts: readonly string[]) => call('array', ...['', ...texts].map(stringLiteral));
  const id = call('toString', identifier(...qualifier, '_part_uuid'));
  const name = call('transform', id, list(parts.map((part) => part.id)), list(parts.map(partName)), stringLiteral(''));
  return call('toLowCardinality', name);
}

function withNames(select: Select, scans: readonly TableScan[]): Select {
  const tables = [select.from, ...(select.joins ?? []).map((join) => (join.kind === 'join' ? join.table : undefined))];
  const stored = tables.flatMap((table) => {
    const { source, alias } = table ?? {};
    const scan = source?.kind === 'table' && scans.find((it) => localDatabase(it) === source.database);
    return scan ? { scan, qualifier: alias ?? scan.name } : [];
  });
  if (stored.length === 0) return select;
  let isBare = false;
  const replace = (expr: Expr): Expr => {
    if (expr.kind !== 'identifier' || expr.path.at(-1) !== '_part') return mapChildren(expr, replace);
    const owner = stored.find(({ qualifier }) => qualifier === expr.path.at(-2));
    isBare ||= expr.path.length === 1;
    return owner ? nameOfPart(owner.scan, [owner.qualifier]) : expr;
  };
  const replaced = mapSelect(select, { expr: replace, table: (table) => table, query: (query) => query });
  const [first] = stored;
  if (!isBare || !first) return replaced;
  // As an alias it keeps its name in the result's header.
  const alias: Expr = { kind: 'alias', name: '_part', expr: nameOfPart(first.scan, [first.qualifier]) };
  return { ...replaced, with: [...(replaced.with ?? []), alias] };
}

/** The kernel would give the numbers under which this worker attached the parts. */
const localNumbers = ['_block_number', '_block_offset', '_part_data_version'];

export function withPartNames(query: Query, scans: readonly TableScan[]): Query {
  const names = new Set<string | undefined>();
  visitDeep(query, { expr: (expr) => expr.kind === 'identifier' && names.add(expr.path.at(-1)) });
  const isColumn = (name: string) => scans.some(({ schema }) => schema.columns.some((column) => column.name === name));
  const refused = scans.length > 0 && localNumbers.find((name) => names.has(name) && !isColumn(name));
  if (refused) throw new QueryError('NOT_IMPLEMENTED', `The virtual column ${refused} is not supported`);
  return names.has('_part') ? mapDeep(query, { select: (select) => withNames(select, scans) }) : query;
}
