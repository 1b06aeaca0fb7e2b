/** The SELECT that answers a question from a cuboid, alone or together with raw rows. */
import type { Table } from '#catalog';
import { present } from '#common';
import { decline, distinct, named, renumbered } from '#planner';
import { call, conjunctsOf, type Expr, identifier, integerLiteral, printExpr, type Select } from '#sql';
import { allOf, starTable } from '../cuboid.ts';
import { rowCount } from '../measures.ts';
import { isWithinBuckets, type WholeBuckets } from './buckets.ts';
import { type Rows, starRows } from './joins.ts';
import type { Match } from './match.ts';
import { type Analyzer, groupedBy, type Question, typesOver } from './question.ts';

const filtered = <T extends Rows>(rows: T, condition: Expr | undefined): T =>
  condition ? { ...rows, where: allOf([...conjunctsOf(rows.where), condition]) } : rows;

const partialField = (index: number) => identifier(`_p${index}`);

/** Holds what does not depend on a query's constants, so that its clauses keep their identity from query to query. */
export class Rewrite {
  readonly question: Question;
  readonly match: Match;
  readonly #alone: Select;
  #mixed:
    | { readonly ofCuboid: Select; readonly ofRaw: Select; readonly finish: Select; readonly values: readonly Expr[] }
    | undefined;

  constructor(question: Question, match: Match) {
    this.question = question;
    this.match = match;
    this.#alone = question.over(match.rows, [...match.keys, ...match.aggregates.map(({ value }) => value)]);
  }

  /** `rest` stands for the fact table's parts of which the cuboid holds nothing. */
  select(buckets: WholeBuckets | undefined, rest: Table | undefined): Select {
    const { range, pairing } = this.match;
    const { grain, value, type } = range?.bucketing ?? {};
    const inCuboid = buckets && grain && value && type && isWithinBuckets(buckets, value, type, grain.label);
    if (!buckets?.hasEdges && !rest) return filtered(this.#alone, inCuboid);

    const { ofCuboid, ofRaw, finish } = this.#branches();
    const column = grain && renumbered(grain.column, (place) => present(pairing[place]));
    const isInner = buckets?.hasEdges && grain && column ? isWithinBuckets(buckets, column, grain.type) : undefined;
    const raw = [
      ...(isInner ? [filtered(ofRaw, call('not', isInner))] : []),
      ...(rest ? [filtered({ ...ofRaw, ...this.#rawRows(rest) }, isInner)] : []),
    ];
    const branches = raw.map((query) => ({ operator: 'UNION', mode: 'ALL', query }) as const);
    const query = { kind: 'setOperation', first: filtered(ofCuboid, inCuboid), rest: branches } as const;
    return { ...finish, from: { source: { kind: 'subquery', query } } };
  }

  /** The kernel has the last word: a rewrite stands only if each key and aggregate keeps its very type. */
  async check(isMixed: boolean, given: Analyzer): Promise<void> {
    const { question, match } = this;
    const analyzer = { ...given, describe: (select: Select) => given.describe(select, [match.cuboid.table]) };
    const requireSame = (types: readonly string[], expected: readonly string[]) => {
      if (types.join() !== expected.join()) decline('it would change the type of a key or an aggregate');
    };
    const typesOf = async (select: Select) => (await analyzer.describe(select)).map(({ type }) => type);
    const { keys } = question;
    if (!isMixed) {
      const values = match.aggregates.map(({ value }) => value);
      const [types, header] = await Promise.all([
        typesOver({ ...match.rows, where: undefined }, match.keys, values, analyzer),
        typesOf(this.#alone),
      ]);
      requireSame([...types, ...header], [...question.types, ...question.header.map(({ type }) => type)]);
      return;
    }
    if (question.hasSubqueries) decline('its subquery would run once more for the raw rows');
    const { ofCuboid, ofRaw, finish, values } = this.#branches();
    const from = { source: { kind: 'subquery', query: ofCuboid } } as const;
    const [cuboid, raw, types, header] = await Promise.all([
      typesOf(ofCuboid),
      typesOf(ofRaw),
      typesOver(
        { from },
        keys.map((_, index) => partialField(index)),
        values,
        analyzer,
      ),
      typesOf({ ...finish, from }),
    ]);
    requireSame(
      [...cuboid, ...types, ...header],
      [...raw, ...question.types, ...question.header.map(({ type }) => type)],
    );
  }

  #rawRows(fact?: Table): Rows {
    const { star } = this.question;
    const place = present(this.match.pairing[0]);
    const own = present(star.tables[place]);
    return starRows(star, place, starTable({ ...own, table: fact ?? own.table }, place), star.conditions);
  }

  #branches() {
    this.#mixed ??= this.#cutInTwo();
    return this.#mixed;
  }

  #cutInTwo() {
    const { question, match } = this;
    const stored = question.asked.flatMap(({ measure }) => measure.stored);
    const texts = distinct(stored).map(printExpr);
    const partials = match.aggregates.flatMap((aggregate) => aggregate.partials);
    const firstOf = (text: string) => stored.findIndex((it) => printExpr(it) === text);
    const branch = (rows: Rows, keys: readonly Expr[], aggregates: readonly Expr[]): Select => ({
      kind: 'select',
      columns: [...keys, ...texts.map((text) => present(aggregates[firstOf(text)]))].map((expr, index) =>
        named(expr, `_p${index}`),
      ),
      ...rows,
      // With no keys, no rows would still make a group, whose minimum is no candidate.
      ...(keys.length > 0
        ? { groupBy: groupedBy(distinct(keys)) }
        : { having: call('greater', rowCount, integerLiteral(0)) }),
    });
    const fieldOf = (it: Expr) => ({ column: partialField(question.keys.length + texts.indexOf(printExpr(it))) });
    const values = question.asked.map(({ measure }) => measure.answer(measure.stored.map(fieldOf)));
    return {
      ofCuboid: branch(match.rows, match.keys, partials),
      ofRaw: branch(this.#rawRows(), question.keys, stored),
      finish: question.over({}, [...question.keys.map((_, index) => partialField(index)), ...values]),
      values,
    };
  }
}
