/** Whether a row fares the same whichever rows share its block, so that inserts may share one, and blocks go in any order. */
import type { Vocabulary } from '#kernel';
import { definitionOf } from '#parts';
import { type Destination, insertedDatabase } from '#planner';
import { call, childrenOf, type Expr, printQuery, type Query } from '#sql';

/** The kernel calls them deterministic, and they look at other rows. */
const acrossRows = /^(neighbor|running\w+|lowCardinality\w+|array(Partial)?Shuffle)$/;
/** The kernel does not call them deterministic, and they know nothing of other rows. */
const withinRow =
  /^(now(64)?|today|yesterday|rand(?!Constant)\w*|generate(UUIDv\d|SnowflakeID)|dict\w+|joinGet\w*|arrayJoin|currentDatabase|timezone)$/;

export function isRowWiseExpr(expr: Expr, vocabulary: Vocabulary): boolean {
  if (expr.kind === 'subquery' || (expr.kind === 'matcher' && expr.transformers.length > 0)) return false;
  const info = expr.kind === 'call' && vocabulary.findFunction(expr.name);
  if (expr.kind === 'call' && info) {
    if (expr.over || info.aggregate || acrossRows.test(info.name)) return false;
    if (!info.deterministic && !withinRow.test(info.name)) return false;
    const [first] = expr.args;
    const passed = first?.kind === 'alias' ? first.expr : first;
    if (info.higherOrder && passed?.kind === 'identifier' && !isRowWiseExpr(call(passed.path.join('.')), vocabulary))
      return false;
  }
  return childrenOf(expr).every((child) => isRowWiseExpr(child, vocabulary));
}

/** A query that only filters the inserted rows, unfolds their arrays and computes from each. */
function isRowWiseView(query: Query, vocabulary: Vocabulary): boolean {
  if (query.kind !== 'select') return false;
  const { kind: _, with: named = [], columns, from, joins = [], where, ...others } = query;
  const isOfInserted = from?.source.kind === 'table' && from.source.database === insertedDatabase;
  if (!isOfInserted || from.final || from.sample || Object.values(others).some(Boolean)) return false;
  const unfolded = joins.map((join) => (join.kind === 'arrayJoin' ? call('tuple', ...join.items) : undefined));
  return [...named, ...columns, ...unfolded, ...(where ? [where] : [])].every(
    (expr) => expr && expr.kind !== 'commonTable' && isRowWiseExpr(expr, vocabulary),
  );
}

export function isRowWise({ table, flow }: Destination, vocabulary: Vocabulary): boolean {
  const computed = [table, ...(flow?.tables ?? [])].flatMap(({ schema }) => {
    const { columns, constraints } = definitionOf(schema);
    return [...columns.flatMap((column) => column.default?.expr ?? []), ...constraints.map(({ check }) => check)];
  });
  return (
    computed.every((expr) => isRowWiseExpr(expr, vocabulary)) &&
    (flow?.views ?? []).every(({ query }) => isRowWiseView(query, vocabulary))
  );
}

/** The kernel gives a value of JSON or Dynamic a type that an earlier row has used, if it can be made to fit. */
export function infersTypes({ table, flow }: Destination): boolean {
  const definitions = [table, ...(flow?.tables ?? [])].map(({ schema }) => schema.definition);
  const views = (flow?.views ?? []).map(({ query }) => printQuery(query));
  return [...definitions, ...views].some((sql) => /\b(Dynamic|JSON)\b/i.test(sql.replace(/`[^`]*`/g, '')));
}
