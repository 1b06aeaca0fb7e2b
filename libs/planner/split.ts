/**
 * Two-stage plans. The rows of the first table in FROM are shared out, and every worker reads all other tables whole.
 * That is right when each of those rows contributes alone, and every worker finds the same in the other tables.
 */
import type { Table } from '#catalog';
import { present, QueryError } from '#common';
import { internalPrefix, type KernelProcess, type Vocabulary } from '#kernel';
import { localDatabase } from '#parts';
import {
  type ArrayJoin,
  childrenOf,
  type Expr,
  type Join,
  mapSelect,
  type Query,
  quoteIdentifier,
  type Select,
  type Setting,
  stringLiteral,
  type TableExpr,
} from '#sql';
import type { BoundQuery } from './bind.ts';
import { atTime, isClockCall } from './clock.ts';
import { guardDecimalSums, storedColumnsOf } from './decimal-sums.ts';
import { mapDeep, visitDeep } from './deep.ts';
import { anyFieldType, type Describer, type ResultColumn } from './describe.ts';
import { guardedQuery } from './guards.ts';
import { meaningfulSettingOf } from './meaning.ts';
import { isComparison } from './outcomes.ts';
import { outlineOf } from './outline.ts';
import { decline, isPureCall, Resolver, unlessDeclined } from './resolve.ts';
import { type Decomposition, intoPlainAggregates, intoStates, stagePrefix, stagesOf } from './stages.ts';

export interface Split {
  /** Reads the table from the local database of its share, in the one place where it is shared out. */
  readonly partial: Select;
  /** Whether the query also reads the whole of that table. */
  readonly readsWhole: boolean;
  /** Whether HAVING or an outer query could spare the kernel rows or columns that the first stage computes. */
  readonly mayComputeMore: boolean;
  /** False if it holds a reading of the clock. */
  readonly isReusable: boolean;
  /** Of the partial results. */
  readonly fields: readonly ResultColumn[];
  readonly structure: string;
  readonly format: 'Native' | 'RowBinary';
  final(partials: TableExpr['source']): Query;
}

export interface SplitContext {
  /** Knows the schemas of the query's tables, and of the share. */
  readonly process: KernelProcess;
  readonly vocabulary: Vocabulary;
  readonly describer: Describer;
  readonly settings: readonly Setting[];
  readonly nowMs: number;
}

const isStored = ({ source }: TableExpr) =>
  source.kind === 'table' && source.database?.startsWith(internalPrefix) === true;
/** Those of the first stage, and virtual columns, which tell how one worker holds its share. */
const reservedNames = new RegExp(`^(${stagePrefix}|_part|_block_|_disk_name)`);
const repeatableAggregate = /^(count|sum|avg|min|max|uniqExact|countDistinct)(If)?$/;

/** The SELECT to split is the query itself, or lies under a chain of subqueries in FROM. */
export function targetOf(query: Query): Select {
  if (query.kind !== 'select' || !query.from) decline('it is a set operation, or reads no table');
  if (isStored(query.from)) return query;
  if (query.from.source.kind !== 'subquery') decline('its first table is not a stored one');
  return targetOf(query.from.source.query);
}

/** The settings that reach the target from the queries around it, and then its own. */
function settingsDownTo(query: Query): Setting[] {
  if (query.kind !== 'select') return [];
  const source = query.from?.source;
  return [...(query.settings ?? []), ...(source?.kind === 'subquery' ? settingsDownTo(source.query) : [])];
}

function replaceTarget(query: Query, target: Select, replacement: Select): Query {
  if (query === target) return replacement;
  const { from } = query as Select;
  const inner = (present(from).source as { query: Query }).query;
  return {
    ...(query as Select),
    from: { ...from, source: { kind: 'subquery', query: replaceTarget(inner, target, replacement) } },
  };
}

/** The table whose rows a split of this query would share out. */
export function tableToShare(bound: BoundQuery): Table {
  const { source } = present(targetOf(bound.query).from);
  const database = source.kind === 'table' ? source.database : undefined;
  return present(bound.reads.find(({ table }) => localDatabase(table) === database)).table;
}

function checkJoin(join: Join | ArrayJoin): asserts join is Join {
  if (join.kind === 'arrayJoin') decline('it has ARRAY JOIN');
  const keepsLeftRowsApart = ['INNER', 'LEFT', 'CROSS', 'COMMA'].includes(join.type) && join.strictness !== 'ANY';
  if (!keepsLeftRowsApart) decline(`it has a ${join.strictness ?? ''} ${join.type} join`.replace('  ', ' '));
}

/** Declines unless every worker would compute the same from the tables that it reads whole. */
function checkRepeatable(target: Select, vocabulary: Vocabulary): void {
  const checkCall = (expr: Expr, isInner: boolean) => {
    if (expr.kind !== 'call' || expr.name === 'exists') return;
    const info = vocabulary.findFunction(expr.name);
    const isRepeatable = info?.aggregate
      ? !isInner || repeatableAggregate.test(info.name)
      : isPureCall(expr, vocabulary);
    if (!isRepeatable || expr.over !== undefined) decline(`${expr.name} could differ from one worker to the next`);
  };
  const checkInner = (inner: Query) =>
    visitDeep(inner, {
      expr: (expr) => checkCall(expr, true),
      select: ({ limit, limitBy, offset, joins }) => {
        if (limit || limitBy || offset || joins?.some((join) => join.kind === 'join' && join.strictness === 'ANY')) {
          decline('a subquery could keep different rows on each worker');
        }
      },
    });
  visitDeep(target, {
    expr: (expr) => (expr.kind === 'subquery' ? checkInner(expr.query) : checkCall(expr, false)),
    table: ({ source }) => {
      if (source.kind === 'subquery') checkInner(source.query);
      if (source.kind === 'tableFunction' && /random/i.test(source.name)) decline('it reads random rows');
    },
    select: (select) => {
      for (const item of select.with ?? []) if (item.kind === 'commonTable') checkInner(item.query);
    },
  });
}

/** A condition has the same type whatever its subqueries give. */
function exposesSubquery(expr: Expr): boolean {
  const isCondition =
    expr.kind === 'call' && (isComparison(expr.name) || /^(exists|(global)?(not)?in)$/i.test(expr.name));
  return expr.kind === 'subquery' || (!isCondition && childrenOf(expr).some(exposesSubquery));
}

/** Declines unless the server, whose tables are empty, can name and type the columns of both stages. */
function checkDescribable(target: Select): void {
  const checkValue = (expr: Expr) => (exposesSubquery(expr) ? decline("a subquery's value could decide a type") : expr);
  visitDeep(target, {
    expr: (expr) => {
      if (expr.kind === 'alias') checkValue(expr);
      if (expr.kind === 'identifier' && expr.path.some((name) => reservedNames.test(name))) {
        decline('a column has a reserved name');
      }
    },
    select: ({ where, prewhere, ...rest }) =>
      mapSelect(rest, { expr: checkValue, table: (table) => table, query: (query) => query }),
  });
}

function count(query: Query): { storedReads: number; clockCalls: number; selects: number } {
  const found = { storedReads: 0, clockCalls: 0, selects: 0 };
  visitDeep(query, {
    table: (table) => isStored(table) && found.storedReads++,
    expr: (expr) => isClockCall(expr) && found.clockCalls++,
    select: () => found.selects++,
  });
  return found;
}

export const structureOf = (columns: readonly ResultColumn[]) =>
  columns.map(({ name, type }) => `${quoteIdentifier(name)} ${type}`).join(', ');

/** Throws `Declined` if the query must run whole. */
export async function splitQuery(bound: BoundQuery, context: SplitContext): Promise<Split> {
  const { process, vocabulary, describer } = context;
  const meaningful = meaningfulSettingOf(bound, context);
  if (meaningful) decline(`it sets ${meaningful}`);
  const written = targetOf(bound.query);
  const table = tableToShare(bound);
  const [inside, overall] = [count(written), count(bound.query)];
  if (inside.storedReads < overall.storedReads) decline('its outer query reads a table too');
  if (inside.clockCalls < overall.clockCalls) decline('its outer query reads the clock');
  if (bound.hasSharedAliases && overall.selects > 1) decline('a subquery may use a name from WITH');

  const target = mapDeep(written, { expr: (expr) => atTime(expr, context.nowMs) }) as Select;
  checkRepeatable(target, vocabulary);
  checkDescribable(target);
  // Types depend on settings such as join_use_nulls, wherever they were given.
  const inherited = [...context.settings, ...settingsDownTo(bound.query)];
  const settings = inherited.length > 0 ? inherited : undefined;
  const resolver = new Resolver(target, table.schema, vocabulary, true);
  const joins = target.joins?.map((join) => {
    checkJoin(join);
    const usesAlias = (key: Expr) => key.kind !== 'identifier' || resolver.isAlias(key.path.join('.'));
    if (join.natural || join.using?.some(usesAlias)) decline('a join key may be an alias');
    return join.on ? { ...join, on: resolver.resolve(join.on) } : join;
  });
  const outline = outlineOf(target, resolver, vocabulary);
  const from = {
    ...target.from,
    source: { kind: 'table', database: localDatabase({ ...table, isShare: true }), name: table.name },
  } as const;
  const commonTables = target.with?.filter((item) => item.kind === 'commonTable');
  const source = {
    from,
    joins,
    with: commonTables?.length ? commonTables : undefined,
    recursive: target.recursive,
    settings,
  };

  const mayOverflow = guardDecimalSums(bound.query, storedColumnsOf(bound), vocabulary) !== bound.query;

  // The kernel has the last word: a split stands only if it gives the very types of the query as written.
  const attempt = async (decompose: Decomposition): Promise<Split> => {
    const stages = stagesOf(outline, decompose);
    const unguarded = { ...stages.partial, ...source };
    const partial = guardedQuery({ ...bound, query: unguarded }, vocabulary, inherited) as Select;
    if (partial !== unguarded && decompose === intoStates) decline('a sum could overflow unseen within a state');
    const [header, fields] = await Promise.all([
      describer.header(process, { ...written, settings }),
      describer.header(process, partial),
    ]);
    if (header.length !== outline.columns.length || header.some(({ name }) => name.startsWith(stagePrefix))) {
      decline('its columns cannot be named again');
    }
    const structure = structureOf(fields);
    const finalOver = (partials: TableExpr['source']): Select => ({
      ...stages.final,
      columns: stages.final.columns.map((expr, index) => ({ kind: 'alias', expr, name: present(header[index]).name })),
      from: { source: partials },
      settings: [...inherited, anyFieldType],
    });
    const trial = await describer.header(
      process,
      finalOver({ kind: 'tableFunction', name: 'null', args: [stringLiteral(structure)] }),
    );
    if (structureOf(trial) !== structureOf(header)) decline('two stages would change the type of its result');
    const readsWhole = bound.reads.filter((read) => read.table === table).length > 1;
    return {
      isReusable: overall.clockCalls === 0,
      fields,
      partial,
      readsWhole,
      mayComputeMore: outline.having !== undefined || written !== bound.query,
      structure,
      // Native writes a state in its oldest version, in which sumMap's sums overflow their argument's type.
      format: structure.includes('AggregateFunction') ? 'RowBinary' : 'Native',
      final: (partials) => {
        const final = replaceTarget(bound.query, written, finalOver(partials));
        return mayOverflow ? guardDecimalSums(final, fields, vocabulary) : final;
      },
    };
  };
  const checked = (decompose: Decomposition) =>
    attempt(decompose).catch((error) => {
      if (error instanceof QueryError) decline(`the kernel refuses one of its stages (${error.codeName})`);
      throw error;
    });
  return (await unlessDeclined(checked(intoPlainAggregates))) ?? checked(intoStates);
}
