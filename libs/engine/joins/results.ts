/** Runs the subqueries of a join, and takes in their results. */
import { present } from '#common';
import { decodeNative, scalarAt, scalarType } from '#kernel';
import { decline, named, nothingRead, type ReadStatistics, type ResultColumn, together } from '#planner';
import { type Expr, identifier, parseExpression, printExpr, type Query } from '#sql';
import { loadGiven } from '../columns/given.ts';
import type { Lease } from '../columns/lease.ts';
import type { Loaded } from '../columns/loader.ts';
import type { InputTerm, LookupTerm } from '../plan/plan.ts';
import { scalarLiteral } from './scalars.ts';

/** Gives a query's rows in the Native format. Throws `TooManyValues` past `valuesMax`, or not much later. */
export type RunSubquery = (
  query: Query,
  valuesMax: number,
) => Promise<{ body: Uint8Array; statistics: ReadStatistics }>;

export class SubqueryResults {
  statistics = nothingRead;
  readonly #run: RunSubquery;
  readonly #valuesMax: number;

  constructor(run: RunSubquery, valuesMax: number) {
    this.#run = run;
    this.#valuesMax = valuesMax;
  }

  async scalar(query: Query, type: string): Promise<Expr> {
    const columns = (await this.#blocks(query))
      .map(([column]) => present(column))
      .filter(({ values }) => values.length);
    const [column, other] = columns;
    if (other || (column && column.values.length > 1)) decline('a scalar subquery gives several rows');
    return scalarLiteral(column ? scalarAt(column, 0) : null, type);
  }

  async loaded(
    query: Query,
    header: readonly ResultColumn[],
    terms: readonly (InputTerm | LookupTerm)[],
    lease: Lease,
  ): Promise<Loaded> {
    const own = header.map(({ name }) => printExpr(identifier(name)));
    if (terms.every(({ sql }) => own.includes(sql)) && header.every(({ type }) => scalarType(type)))
      return loadGiven(await this.#blocks(query), own, terms, lease);
    const columns = terms.map(({ sql }, at) => named(parseExpression(sql), `_term${at}`));
    const blocks = await this.#blocks({ kind: 'select', columns, from: { source: { kind: 'subquery', query } } });
    return loadGiven(
      blocks,
      terms.map(({ sql }) => sql),
      terms,
      lease,
    );
  }

  async #blocks(query: Query) {
    const { body, statistics } = await this.#run(query, this.#valuesMax);
    this.statistics = together(this.statistics, statistics);
    return decodeNative(body);
  }
}
