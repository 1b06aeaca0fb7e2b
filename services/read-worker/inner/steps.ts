/** Finds the SELECTs of a statement that mean the same alone, and so can be offered to the engine one by one. */
import { present, rowsIn } from '#common';
import type { Vocabulary } from '#kernel';
import type { TableScan } from '#parts';
import { type Fragment, fragmentFor } from '#planner';
import type { CommonTable, Query, Select, Setting, TableExpr } from '#sql';
import { maySkipRowsOf } from './filters.ts';
import { canStopClock, type Surroundings, seesOutside, surroundingsOf } from './surroundings.ts';

/** A SELECT over stored tables, or over the rows of earlier steps, end to end. */
export type Step =
  | { readonly select: Select; readonly tables: readonly TableScan[] }
  | { readonly select: Select; readonly inputs: readonly Step[] };

export interface Steps {
  /** Means the same as the fragment's, and holds each step's `select`. */
  readonly query: Query;
  /** For every step. */
  readonly settings: readonly Setting[];
  /** Each after its inputs. */
  readonly steps: readonly Step[];
}

interface Place {
  /** Whether the kernel might push a condition from outside into it, or stop it early. */
  readonly isFiltered: boolean;
  /** It opens a set operation, so its WITH reaches the other members. */
  readonly isFirst: boolean;
}

/** The engine scans this many rows sooner than the kernel looks a few up. */
const filteredRowsMax = 1_000_000;
const stepsMax = 64;

/** Whether it is more than one SELECT over tables that it names. */
export function hasSubqueries(query: Query): boolean {
  if (query.kind === 'setOperation' || query.with?.some(({ kind }) => kind === 'commonTable')) return true;
  return tablesOf(query).some(({ source }) => source.kind === 'subquery');
}

function tablesOf({ from, joins = [] }: Select): TableExpr[] {
  return from ? [from, ...joins.flatMap((join) => (join.kind === 'join' ? join.table : []))] : [];
}

class StepFinder {
  readonly steps: Step[] = [];
  readonly #fragment: Fragment;
  readonly #around: Surroundings;
  readonly #vocabulary: Vocabulary;
  readonly #countsLimitedRows: boolean;
  readonly #ofCommonTables = new Map<CommonTable, Step[] | undefined>();

  constructor(fragment: Fragment, around: Surroundings, vocabulary: Vocabulary, countsLimitedRows: boolean) {
    this.#fragment = fragment;
    this.#around = around;
    this.#vocabulary = vocabulary;
    this.#countsLimitedRows = countsLimitedRows;
  }

  /** The steps whose rows make up the query's, if there are such. Subqueries in expressions may be correlated, and stay. */
  find(query: Query, place: Place): Step[] | undefined {
    if (query.kind === 'select') return this.#select(query, place);
    const members = [
      this.find(query.first, { ...place, isFirst: true }),
      ...query.rest.map((member) => this.find(member.query, { ...place, isFirst: false })),
    ];
    const isConcatenation = query.rest.every(({ operator, mode }) => operator === 'UNION' && mode === 'ALL');
    return isConcatenation && !members.includes(undefined) ? members.flatMap(present) : undefined;
  }

  #select(select: Select, place: Place): Step[] | undefined {
    const isLimited = select.limit !== undefined || select.offset !== undefined;
    const isFiltered = place.isFiltered && !isLimited;
    const [inputs] = tablesOf(select).map((table) => this.#table(table, select, isFiltered));
    if (
      !select.from ||
      (inputs && select.joins?.length) ||
      (place.isFirst && select.with?.length) ||
      (isLimited && this.#countsLimitedRows && select !== this.#fragment.query) ||
      this.steps.length >= stepsMax ||
      seesOutside(select, this.#around)
    ) {
      return undefined;
    }
    const step = inputs ? overSteps(select, inputs) : this.#overTables(select, isFiltered);
    if (step) this.steps.push(step);
    return step && [step];
  }

  #overTables(select: Select, isFiltered: boolean): Step | undefined {
    const { tables } = fragmentFor(select, this.#fragment);
    const isStored = tablesOf(select).every(({ source }) => source.kind === 'table' && source.database !== undefined);
    if (!isStored || tables.length === 0) return undefined;
    return isFiltered && rowsIn(tables.flatMap(({ parts }) => parts)) > filteredRowsMax
      ? undefined
      : { select, tables };
  }

  #table({ source }: TableExpr, reader: Select, isFiltered: boolean): Step[] | undefined {
    const within = (query: Query) =>
      this.find(query, { isFirst: false, isFiltered: isFiltered || maySkipRowsOf(query, reader, this.#vocabulary) });
    if (source.kind === 'subquery') return within(source.query);
    const isCommon = source.kind === 'table' && source.database === undefined;
    const common = isCommon ? this.#around.commonTables.get(source.name) : undefined;
    if (!common) return undefined;
    if (!this.#ofCommonTables.has(common)) {
      // Set first, since two may name each other.
      this.#ofCommonTables.set(common, undefined);
      this.#ofCommonTables.set(common, within(common.query));
    }
    return common.columns ? undefined : this.#ofCommonTables.get(common);
  }
}

function overSteps(select: Select, inputs: readonly Step[]): Step | undefined {
  // DISTINCT keeps the order of its input, and PREWHERE over a subquery is an error.
  const keepsOrder = select.distinct && !select.orderBy?.length && inputs.some((input) => input.select.orderBy?.length);
  return keepsOrder || select.prewhere ? undefined : { select, inputs };
}

/** With `countsLimitedRows`, the result reports how many rows came before a LIMIT, even one in a subquery. */
export function stepsOf(fragment: Fragment, vocabulary: Vocabulary, countsLimitedRows: boolean): Steps | undefined {
  if (fragment.lookups?.length || fragment.tables.some(({ isShare }) => isShare)) return undefined;
  const { query } = fragment;
  const around = surroundingsOf(query, vocabulary);
  if (around.seesStorage || (around.readsClock && !canStopClock(query))) return undefined;
  const settings = [...fragment.settings, ...around.settings];
  // A step's result is one block.
  if (settings.some(({ name }) => name === 'max_block_size')) return undefined;
  const finder = new StepFinder(fragment, around, vocabulary, countsLimitedRows);
  finder.find(query, { isFiltered: false, isFirst: false });
  return { query, settings, steps: finder.steps };
}
