/** The SELECT that answers a question from a cuboid, alone or together with raw rows. */
import type { Table } from '#catalog';
import { present } from '#common';
import { decline, distinct, expectReuse, named, renumbered, tablesIn } from '#planner';
import {
  allOf,
  type Call,
  call,
  conjunctsOf,
  type Expr,
  identifier,
  integerLiteral,
  printExpr,
  type Select,
} from '#sql';
import { starTable } from '../cuboid.ts';
import { rolledUp, rowCount } from '../measures.ts';
import type { Input } from './aggregates.ts';
import { isWithinBuckets, type WholeBuckets } from './buckets.ts';
import { type Rows, starRows } from './joins.ts';
import type { Match } from './match.ts';
import { type Analyzer, groupedBy, type Question, typesOver } from './question.ts';

const filtered = <T extends Rows>(rows: T, condition: Expr | undefined): T =>
  condition ? Object.assign({}, rows, { where: allOf([...conjunctsOf(rows.where), condition]) }) : rows;

const valuesOf = ({ aggregates }: Match) => aggregates.map(({ value }) => value(({ column }) => column));

const partialField = (index: number) => identifier(`_p${index}`);

/** Holds what does not depend on a query's constants, so that its clauses keep their identity from query to query. */
export class Rewrite {
  readonly question: Question;
  readonly match: Match;
  readonly #alone: Select;
  /** Subtotals depend on how keys are written, so any but distinct columns are computed in a subquery first. */
  readonly #isStaged: boolean;
  #mixed:
    | { readonly ofCuboid: Select; readonly ofRaw: Select; readonly finish: Select; readonly values: readonly Expr[] }
    | undefined;

  constructor(question: Question, match: Match) {
    this.question = question;
    this.match = match;
    this.#alone = expectReuse(question.over(match.rows, [...match.keys, ...valuesOf(match)]));
    const columns = distinct(match.keys.filter(({ kind }) => kind === 'identifier'));
    this.#isStaged = question.hasSubtotals && columns.length < match.keys.length;
  }

  /** `rest` stands for the fact table's parts of which the cuboid holds nothing. */
  select(buckets: WholeBuckets | undefined, rest: Table | undefined): Select {
    const { range, placeInQuery } = this.match;
    const { grain, value, type } = range?.bucketing ?? {};
    const inCuboid = buckets && grain && value && type && isWithinBuckets(buckets, value, type, grain.label);
    if (!buckets?.hasEdges && !rest && !this.#isStaged) return filtered(this.#alone, inCuboid);

    const { ofCuboid, ofRaw, finish } = this.#branches();
    const column = grain && renumbered(grain.column, placeInQuery);
    const isInner = buckets?.hasEdges && grain && column ? isWithinBuckets(buckets, column, grain.type) : undefined;
    const raw = [
      ...(isInner ? [filtered(ofRaw, call('not', isInner))] : []),
      ...(rest ? [filtered({ ...ofRaw, ...this.#rawRows(rest) }, isInner)] : []),
    ];
    const branches = raw.map((query) => ({ operator: 'UNION', mode: 'ALL', query }) as const);
    const first = filtered(ofCuboid, inCuboid);
    const query = raw.length > 0 ? ({ kind: 'setOperation', first, rest: branches } as const) : first;
    return { ...finish, from: { source: { kind: 'subquery', query } } };
  }

  /** The kernel has the last word: a rewrite stands only if each key and aggregate keeps its very type. */
  async check(isMixed: boolean, given: Analyzer): Promise<void> {
    const { question, match } = this;
    const analyzer = {
      ...given,
      describe: (select: Select) => given.describe({ ...select, with: question.with }, [match.cuboid.table]),
    };
    const requireSame = (types: readonly string[], expected: readonly string[]) => {
      if (types.join() !== expected.join()) decline('it would change the type of a key or an aggregate');
    };
    const typesOf = async (select: Select) => (await analyzer.describe(select)).map(({ type }) => type);
    const { keys } = question;
    if (!isMixed && !this.#isStaged) {
      const [types, header] = await Promise.all([
        typesOver({ ...match.rows, where: undefined }, match.keys, valuesOf(match), analyzer),
        typesOf(this.#alone),
      ]);
      requireSame([...types, ...header], [...question.types, ...question.header.map(({ type }) => type)]);
      return;
    }
    if (isMixed && !question.canRepeat) decline('its subquery would run once more for the raw rows');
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

  /** Each branch groups by the keys and by whatever else an aggregate needs of a row. */
  #cutInTwo() {
    const { question, match } = this;
    const inputs = match.aggregates.flatMap((aggregate) => aggregate.inputs);
    // A constant argument must stay one, and needs no column.
    const varying = inputs.filter(({ raw, isPartial }) => isPartial || tablesIn(raw).size > 0);
    const fields = [
      ...question.keys.map((raw, index) => ({ raw, own: present(match.keys[index]), isKey: true })),
      ...varying.map(({ raw, column, isPartial }) => ({
        raw: renumbered(raw, match.placeInQuery),
        own: isPartial ? rolledUp(raw as Call, { column }) : column,
        isKey: !isPartial,
      })),
    ];
    const texts = fields.map(({ raw }) => printExpr(raw));
    const kept = fields.filter((_, index) => texts.indexOf(present(texts[index])) === index);
    const fieldAt = (index: number) =>
      partialField(kept.indexOf(present(fields[texts.indexOf(present(texts[index]))])));
    const branch = (rows: Rows, side: 'raw' | 'own'): Select => {
      const groupBy = groupedBy(distinct(kept.flatMap((field) => (field.isKey ? field[side] : []))));
      return {
        kind: 'select',
        columns: kept.map((field, index) => named(field[side], `_p${index}`)),
        ...rows,
        // With no keys, no rows would still make a group, whose minimum is no candidate.
        ...(groupBy ? { groupBy } : { having: call('greater', rowCount, integerLiteral(0)) }),
      };
    };
    const columnOf = (input: Input) =>
      varying.includes(input) ? fieldAt(question.keys.length + varying.indexOf(input)) : input.column;
    const values = match.aggregates.map(({ value }) => value(columnOf));
    return {
      ofCuboid: branch(match.rows, 'own'),
      ofRaw: branch(this.#rawRows(), 'raw'),
      finish: question.over({}, [...question.keys.map((_, index) => partialField(index)), ...values]),
      values,
    };
  }
}
