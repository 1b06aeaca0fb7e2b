/**
 * ClickHouse lets a sum of 128-bit or 256-bit decimals wrap around. So beside each such sum we add up the top 64 bits
 * of its values as floats, and convert that total to a Decimal64, which fails with DECIMAL_OVERFLOW if the sum wrapped.
 */
import type { Vocabulary } from '#kernel';
import {
  type Call,
  call,
  childrenOf,
  type Expr,
  floatLiteral,
  identifier,
  integerLiteral,
  type Matcher,
  mapChildren,
  mapSelect,
  type Query,
  type Select,
  stringLiteral,
} from '#sql';
import type { BoundQuery } from './bind.ts';
import { mapDeep, visitDeep } from './deep.ts';
import type { ResultColumn } from './describe.ts';

const summing = /^(?:sum|avg|sumKahan|sumCount)(Distinct)?(Array)?(?:If|OrNull|OrDefault)*(?:State|SimpleState)?$/;
const merging = /^sumMerge(?:If|State)*$/;
const wideType = /\b(?:dec|decimal|numeric|fixed)\s*(?:128|256|\(\s*(?:19|[2-7]\d))/i;
const wideFunction = /^(?:toDecimal(?:128|256)|multiplyDecimal|divideDecimal)/;
/** More than the floats can be off by, and less than the room that lies past 38 or 76 digits. */
const margin = floatLiteral(1.001);
const item = '__item';

/** Zero for any other type. The kernel picks the branch while it plans, so those cost nothing. */
function topBits(value: Expr): Expr {
  const branch = (precisions: string, bits: number, otherwise: Expr) =>
    call(
      'if',
      call('match', call('toTypeName', value), stringLiteral(String.raw`Decimal\((${precisions}),`)),
      call('toInt64', call('bitShiftRight', call(`reinterpretAsInt${bits}`, value), integerLiteral(bits - 64))),
      otherwise,
    );
  return call('toFloat64', branch(String.raw`39|[4-7]\d`, 256, branch(String.raw`19|[23]\d`, 128, integerLiteral(0))));
}

/** A value that is always 0, unless computing it fails. */
function checkOf({ args, over }: Call, name: string): Expr {
  const [, isDistinct, isArray] = summing.exec(name) ?? [];
  const [first = integerLiteral(0), condition] = args;
  const value = merging.test(name) ? call('finalizeAggregation', first) : first;
  // Repeated values could cancel where the distinct ones do not.
  const weigh = (expr: Expr) => (isDistinct ? call('abs', topBits(expr)) : topBits(expr));
  const weight = isArray
    ? call('arrayMap', { kind: 'lambda', parameters: [item], body: weigh(identifier(item)) }, value)
    : weigh(value);
  const total = { ...call(`sum${isArray ?? ''}${condition ? 'If' : ''}`, weight, ...args.slice(1)), over };
  const padded = call('multiply', call('ifNull', total, integerLiteral(0)), margin);
  // The kernel compiles a plain conversion once it has seen it a few times, and the compiled one never fails.
  return call('ignore', call('accurateCast', padded, stringLiteral('Decimal(18, 0)')));
}

/** For `* APPLY sum`: the same columns, with the check applied in place of the sum. */
function checkOfApplied(matcher: Matcher, checkFor: (expr: Expr) => Expr | undefined): Expr | undefined {
  const checks = matcher.transformers.flatMap((transformer, index) => {
    if (transformer.kind !== 'apply' || transformer.fn.kind !== 'call') return [];
    const body = checkFor({ ...transformer.fn, args: [identifier(item)] });
    if (!body) return [];
    const apply = { kind: 'apply', fn: { kind: 'lambda', parameters: [item], body } } as const;
    return { ...matcher, transformers: [...matcher.transformers.slice(0, index), apply] };
  });
  return checks.length > 0 ? call('ignore', ...checks) : undefined;
}

/** Tells which expressions of a query may be wide decimals, if any. In doubt, it says that they may. */
function suspicion(query: Query, columns: readonly ResultColumn[]): ((expr: Expr) => boolean) | undefined {
  const wideNames = new Set(columns.flatMap(({ name, type }) => (wideType.test(type) ? name.split('.') : [])));
  const aliases = new Map<string, Expr>();
  let selects = 0;
  let makesWide = false;
  visitDeep(query, {
    select: () => selects++,
    expr: (expr) => {
      if (expr.kind === 'alias') aliases.set(expr.name, expr.expr);
      if (expr.kind === 'call') makesWide ||= wideFunction.test(expr.name);
      if (expr.kind === 'literal' && expr.type === 'string') makesWide ||= wideType.test(expr.value);
    },
  });
  if (!makesWide && wideNames.size === 0) return undefined;
  if (makesWide || selects > 1) return () => true;
  const mentionsWide = (expr: Expr, followed: Set<string>): boolean => {
    if (expr.kind === 'matcher') return true;
    if (expr.kind !== 'identifier') return childrenOf(expr).some((child) => mentionsWide(child, followed));
    return expr.path.some((name) => {
      const aliased = followed.has(name) ? undefined : aliases.get(name);
      return (
        name === item || wideNames.has(name) || (aliased !== undefined && mentionsWide(aliased, followed.add(name)))
      );
    });
  };
  return (expr) => mentionsWide(expr, new Set());
}

function guardSelect(select: Select, checkFor: (expr: Expr) => Expr | undefined): Select {
  const inPlace = (expr: Expr): Expr => {
    if (expr.kind === 'matcher') return expr;
    const [check, node] = [checkFor(expr), mapChildren(expr, inPlace)];
    return check ? call('if', check, node, node) : node;
  };
  // A column without an alias is named after its expression, which must then stay as it is.
  const [ofGroups, ofWindows]: [Expr[], Expr[]] = [[], []];
  const apart = (expr: Expr): Expr => {
    if (expr.kind === 'alias') return inPlace(expr);
    const check = checkFor(expr);
    if (check) (expr.kind === 'call' && expr.over !== undefined ? ofWindows : ofGroups).push(call('not', check));
    return expr.kind === 'matcher' ? expr : mapChildren(expr, apart);
  };
  const columns = select.columns.map(apart);
  const guarded = { ...mapSelect({ ...select, columns: [] }, { expr: inPlace }), columns };
  const { groupBy, withTotals, having, qualify, orderBy = [] } = guarded;
  if (withTotals && groupBy && groupBy.kind !== 'keys') {
    // The kernel takes neither HAVING nor QUALIFY here.
    const keys = [...ofGroups, ...ofWindows].map((expr) => ({ expr, descending: false }));
    return { ...guarded, orderBy: [...orderBy, ...keys] };
  }
  const checked = (checks: Expr[], condition: Expr | undefined) =>
    checks.length > 0 ? call('and', ...checks, condition ?? integerLiteral(1)) : condition;
  return { ...guarded, having: checked(ofGroups, having), qualify: checked(ofWindows, qualify) };
}

/** `columns` are those of all the tables that the query reads. Returns the query itself if nothing can overflow. */
export function guardDecimalSums(query: Query, columns: readonly ResultColumn[], vocabulary: Vocabulary): Query {
  const mayBeWide = suspicion(query, columns);
  if (!mayBeWide) return query;
  let isGuarded = false;
  const checkFor = (expr: Expr): Expr | undefined => {
    if (expr.kind === 'matcher') return checkOfApplied(expr, checkFor);
    if (expr.kind !== 'call' || !expr.args[0] || !mayBeWide(expr.args[0])) return undefined;
    const name = vocabulary.findFunction(expr.name)?.name ?? '';
    if (!summing.test(name) && !merging.test(name)) return undefined;
    isGuarded = true;
    return checkOf(expr, name);
  };
  const guarded = mapDeep(query, { select: (select) => guardSelect(select, checkFor) });
  return isGuarded ? guarded : query;
}

export const storedColumnsOf = ({ reads }: Pick<BoundQuery, 'reads'>) =>
  reads.flatMap(({ table }) => table.schema.columns);
