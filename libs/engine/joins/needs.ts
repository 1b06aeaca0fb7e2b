/** What a plan over the flat table reads of each source. */
import { present, settleAll } from '#common';
import type { Scalar } from '#kernel';
import { type Constants, columnsOf, decline } from '#planner';
import { call, type Expr, identifier, parseExpression, printExpr, stringLiteral } from '#sql';
import type { InputTerm, LookupTerm } from '../plan/plan.ts';
import { flag, requireScalar } from '../plan/terms.ts';
import { flatColumns, flattened, local, mapColumns, placesIn, typeIn } from './flat-columns.ts';
import type { FlatJoin } from './flatten.ts';
import { type JoinScope, missingIn, missingName } from './sources.ts';

type Leaf = InputTerm | LookupTerm;

export interface Origin {
  readonly place: number;
  /** With the names of its source. Absent for the flag of a missing match. */
  readonly term?: Leaf;
  /** Its value where a left join finds no match. */
  readonly spare?: Scalar;
}

export interface Needs {
  /** By the SQL over the flat table, for the plan's leaves and all that the links read. */
  readonly origins: ReadonlyMap<string, Origin>;
  /** By place. */
  readonly terms: readonly (readonly Leaf[])[];
}

export const missingSql = (place: number) => printExpr(flattened(missingIn(place)));

function renamed(leaf: Leaf): Leaf {
  const expr = local(parseExpression(leaf.sql));
  const sql = printExpr(expr);
  if (leaf.kind === 'input') return { ...leaf, sql };
  const [columnName = ''] = columnsOf(expr);
  return { ...leaf, sql, columnName, column: { ...leaf.column, sql: printExpr(identifier(columnName)) } };
}

export async function needsOf(
  { sources, links }: FlatJoin,
  leaves: readonly Leaf[],
  scope: JoinScope,
  constants: Constants,
): Promise<Needs> {
  const withoutMatch = async (expr: Expr) => {
    const defaults = mapColumns(expr, ({ place, name }) => {
      const [column] = flatColumns([identifier(`_t${place}.${name}`)], sources, scope.usesNulls);
      const { type } = present(column);
      // A join gives day zero, which is not the default of this type.
      if (type === 'Date32') return call('toDate32', stringLiteral('1970-01-01'));
      return call('defaultValueOfTypeName', stringLiteral(type));
    });
    return (await constants.evaluate(defaults)).value;
  };
  const originOf = async (leaf: Leaf): Promise<Origin> => {
    const expr = parseExpression(leaf.sql);
    const [place, other] = placesIn(expr);
    const isFlag = columnsOf(local(expr)).has(missingName);
    if (place === undefined || other !== undefined || (isFlag && expr.kind !== 'identifier'))
      decline(`only the kernel can compute ${leaf.sql} from a joined row`);
    if (isFlag) return { place, spare: 1n };
    if (sources[place]?.role !== 'left') return { place, term: renamed(leaf) };
    const [type, spare] = await Promise.all([
      typeIn(expr, sources, { ...scope, usesNulls: false }),
      withoutMatch(expr),
    ]);
    return { place, term: renamed({ kind: 'input', sql: leaf.sql, type: requireScalar(type, expr) }), spare };
  };
  const ofLinks = links.flatMap(({ keys, only }) =>
    [...keys.flatMap(({ own, probe }) => [own, probe]), only ?? []].flat(),
  );
  const flags = links.map(({ place }): Leaf => ({ kind: 'input', sql: missingSql(place), type: flag }));
  const all = [...new Map([...flags, ...ofLinks, ...leaves].map((leaf) => [leaf.sql, leaf])).values()];
  const origins = await settleAll(all.map(originOf));
  return {
    origins: new Map(all.map(({ sql }, at) => [sql, present(origins[at])])),
    terms: sources.map((_, place) => origins.flatMap((origin) => (origin.place === place && origin.term) || [])),
  };
}
