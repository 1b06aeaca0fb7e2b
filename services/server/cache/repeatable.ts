/** Whether a query's result is a function of its text, its settings and the rows that it reads. */
import type { Table, TableSchema } from '#catalog';
import type { Vocabulary } from '#kernel';
import { columnsNamed, type Lookup, lookupFunctions } from '#parts';
import {
  type BoundQuery,
  isPureCall,
  mayReadClock,
  settingText,
  storedNames,
  varyingColumns,
  visitDeep,
} from '#planner';
import { type Call, call, childrenOf, type Expr, type Query, type Setting, type TableExpr } from '#sql';

/** They depend on more than their arguments, but on nothing outside the query and its settings. */
const steadyFunctions = /^(arrayJoin|toTypeName|assumeNotNull|indexHint|currentDatabase|timezone|serverTimezone)$/;
const randomAggregates = /^(groupArraySample|stochastic)/;
const pureTableFunctions = /^(numbers|zeros)(_mt)?$|^(primes|generate_?series|(sqlstandard)?values|format|null|view)$/i;

/** They hide an expression, shuffle rows, or judge how the rows were read, which a kept result cannot show. */
const unsteadySettings =
  /^(additional_result_filter|inject_random_order_\w+|force_\w+|max_(rows|bytes|partitions)_to_read\w*|m(in|ax)_execution_speed\w*)$/;

const cutsShort = (setting: Setting) => setting.name.includes('overflow_mode') && settingText(setting) !== 'throw';

const isSteadySetting = (setting: Setting) => !unsteadySettings.test(setting.name) && !cutsShort(setting);

function isSteadyCall(expr: Call, vocabulary: Vocabulary): boolean {
  const info = vocabulary.findFunction(expr.name);
  // A special form, or a lambda whose body is checked where it is defined.
  if (!info || lookupFunctions.test(expr.name)) return true;
  if (info.aggregate) return !randomAggregates.test(info.name);
  const [first] = expr.args;
  const passed = first?.kind === 'alias' ? first.expr : first;
  const callsByName = info.higherOrder && expr.args.length > 1 && passed?.kind === 'identifier';
  if (callsByName && !isSteadyCall(call(passed.path.join('.')), vocabulary)) return false;
  return isPureCall(expr, vocabulary) || steadyFunctions.test(info.name);
}

const isSteadyNode = (expr: Expr, vocabulary: Vocabulary) =>
  expr.kind === 'call' ? isSteadyCall(expr, vocabulary) : !mayReadClock(expr);

/** For an expression without subqueries. */
export function isSteady(expr: Expr, vocabulary: Vocabulary): boolean {
  return isSteadyNode(expr, vocabulary) && childrenOf(expr).every((child) => isSteady(child, vocabulary));
}

const isSteadySource = (source: TableExpr['source']) =>
  source.kind === 'tableFunction'
    ? pureTableFunctions.test(source.name)
    : source.kind === 'subquery' || source.database !== 'system';

/** Whether a part lacks a column, and so shows a default that may differ each time. */
export const fillsUnsteadily = (table: Table, vocabulary: Vocabulary) =>
  [...varyingColumns(table, vocabulary)].some((name) => storedNames(table.schema).has(name));

interface Reading {
  readonly query: Query;
  readonly tables: readonly { readonly schema: TableSchema }[];
  readonly lookups?: readonly Lookup[];
}

function isSteadyReading({ query, tables, lookups = [] }: Reading, vocabulary: Vocabulary): boolean {
  const names = new Set<string>();
  let isSteadySoFar = true;
  let hasMatcher = false;
  visitDeep(query, {
    expr: (expr) => {
      isSteadySoFar &&= isSteadyNode(expr, vocabulary);
      if (expr.kind === 'identifier') names.add(expr.path.join('.'));
      hasMatcher ||= expr.kind === 'matcher';
    },
    table: ({ source }) => {
      isSteadySoFar &&= isSteadySource(source);
    },
    select: ({ settings = [] }) => {
      isSteadySoFar &&= settings.every(isSteadySetting);
    },
  });
  const readsUnsteadyAlias = ({ schema }: Reading['tables'][number]) =>
    [...varyingColumns({ schema, parts: [] }, vocabulary)].some(
      (name) => hasMatcher || columnsNamed(schema, names).has(name),
    );
  return (
    isSteadySoFar && !tables.some(readsUnsteadyAlias) && lookups.every((it) => isSteadyReading(it.source, vocabulary))
  );
}

/** `settings` are those from outside the query. */
export function isRepeatable(bound: BoundQuery, settings: readonly Setting[], vocabulary: Vocabulary): boolean {
  if (!settings.every(isSteadySetting)) return false;
  return isSteadyReading({ ...bound, tables: bound.reads.map(({ table }) => table) }, vocabulary);
}
