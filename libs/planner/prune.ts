/** Drops the parts that provably hold no row that a query keeps. */
import { LRUCache } from 'lru-cache';
import type { Part, Table } from '#catalog';
import { memoize, present } from '#common';
import type { ScalarType, Vocabulary } from '#kernel';
import { definitionOf, keyElements, type RangeTerm, rangeTerms, type TableScan, tableScan } from '#parts';
import { conjunctsOf, type Expr, printExpr, type Select, type Setting } from '#sql';
import type { BoundQuery } from './bind.ts';
import { type Constants, isPlainMember, listItems } from './constants.ts';
import { meaningfulSettingOf } from './meaning.ts';
import {
  type Bound,
  both,
  type Comparison,
  canBeEither,
  canBeFalse,
  canBeTrue,
  compareRanges,
  either,
  isComparison,
  mirrored,
  negate,
  type Outcomes,
} from './outcomes.ts';
import { type Ranges, selectParts } from './part-tree.ts';
import { columnsOf, Resolver, unlessDeclined } from './resolve.ts';

/** Of one part, or of a run of parts. */
type PartTest = (ranges: Ranges) => Outcomes;

const unknown: PartTest = () => canBeEither;

export interface PruningContext {
  readonly constants: Constants;
  readonly vocabulary: Vocabulary;
  readonly settings: readonly Setting[];
}

/** Each table that the query reads, with the parts that any of its reads needs. */
export async function pruneParts(bound: BoundQuery, context: PruningContext): Promise<TableScan[]> {
  const isPlain = !meaningfulSettingOf(bound, context);
  const tests = new Map<Table, PartTest[]>();
  for (const { table, soleReader } of bound.reads) {
    // An enclosing WITH can give a column's name another meaning.
    const isSelfContained = soleReader && (soleReader === bound.query || !bound.hasSharedAliases);
    const test = isPlain && isSelfContained ? await testOf(soleReader, table, context) : unknown;
    tests.set(table, [...(tests.get(table) ?? []), test]);
  }
  return [...tests].map(([table, all]) => {
    const parts = all.includes(unknown) ? table.parts : selectParts(table.parts, combine(all, either));
    return scanOf(table, parts);
  });
}

const recentScans = new WeakMap<Table, LRUCache<string, TableScan>>();
const recentScansMax = 64;
const recentPartsMax = 1000;

/** The same parts give the same object for a while, by which workers know what they have prepared. */
function scanOf(table: Table, parts: readonly Part[]): TableScan {
  const isComplete = parts.length === table.parts.length;
  const build = (): TableScan => ({
    ...tableScan(table, parts),
    // A transaction's own view has a negative version, which another server's could share.
    dataVersion: table.dataVersion >= 0 ? table.dataVersion : undefined,
    ...(isComplete && { isComplete }),
  });
  if (!isComplete && parts.length > recentPartsMax) return build();
  const recent = memoize(recentScans, table, () => new LRUCache({ max: recentScansMax }));
  return memoize(recent, isComplete ? 'all' : parts.map(({ id }) => id).join(), build);
}

async function orUnknown(build: () => Promise<PartTest>): Promise<PartTest> {
  return (await unlessDeclined(build())) ?? unknown;
}

function combine(tests: readonly PartTest[], merge: (a: Outcomes, b: Outcomes) => Outcomes): PartTest {
  if (tests.every((test) => test === unknown)) return unknown;
  return (ranges) => tests.map((test) => test(ranges)).reduce(merge);
}

/** Under FINAL a row that fails a condition still replaces those of its key. Only a key fails or passes with them all. */
function keyTerms({ schema }: Table): RangeTerm[] {
  const { orderBy, primaryKey } = definitionOf(schema);
  const key = new Set(keyElements(orderBy ?? primaryKey).map(printExpr));
  return rangeTerms(schema).filter(({ sql }) => key.has(sql));
}

function testOf(select: Select, table: Table, { constants, vocabulary }: PruningContext): Promise<PartTest> {
  const conjuncts = [select.prewhere, select.where].flatMap(conjunctsOf);
  if (conjuncts.length === 0 || select.from?.sample) return Promise.resolve(unknown);
  return orUnknown(async () => {
    const resolver = new Resolver(select, table.schema, vocabulary);
    const builder = new TestBuilder(select.from?.final ? keyTerms(table) : rangeTerms(table.schema), constants);
    const tests = conjuncts.map((conjunct) => orUnknown(async () => builder.condition(resolver.resolve(conjunct))));
    return combine(await Promise.all(tests), both);
  });
}

class TestBuilder {
  readonly #terms: ReadonlyMap<string, RangeTerm>;
  readonly #constants: Constants;

  constructor(terms: readonly RangeTerm[], constants: Constants) {
    this.#terms = new Map(terms.map((term) => [term.sql, term]));
    this.#constants = constants;
  }

  async condition(expr: Expr): Promise<PartTest> {
    if (expr.kind !== 'call') return unknown;
    const { name, args } = expr;
    const [left, right] = args;
    if (name === 'and' || name === 'or') {
      const tests = await Promise.all(args.map((argument) => orUnknown(() => this.condition(argument))));
      return combine(tests, name === 'and' ? both : either);
    }
    if (name === 'not' && left) return negated(await this.condition(left));
    if (!left || !right) return unknown;
    if (isComparison(name)) {
      return columnsOf(left).size > 0 ? this.#compare(name, left, right) : this.#compare(mirrored[name], right, left);
    }
    if (name !== 'in' && name !== 'notIn') return unknown;
    const items = listItems(right);
    const tests = await Promise.all(items.map((item) => this.#compare('equals', left, item, true)));
    if (tests.includes(unknown) || tests.length === 0) return unknown;
    const { term } = present(this.#operand(left));
    const isIn = combine(tests, either);
    // A NULL is in no list, which can make the test false where a comparison would be NULL.
    const withNulls: PartTest = (ranges) => isIn(ranges) | (ranges(term)?.hasNull ? canBeFalse : 0);
    return name === 'in' ? withNulls : negated(withNulls);
  }

  /** The stored range that bounds `expr`, and how to carry its ends over. */
  #operand(expr: Expr): { term: RangeTerm; type: ScalarType; map(value: bigint): bigint } | undefined {
    const term = this.#terms.get(printExpr(expr));
    if (term) return { term, type: term.type, map: (value) => value };
    const [argument, zone] = expr.kind === 'call' && expr.name === 'toDate' ? expr.args : [];
    const time = argument && !zone ? this.#terms.get(printExpr(argument)) : undefined;
    if (time?.type.family !== 'dateTime' || time.type.storage !== 'u32' || !time.type.utc) return undefined;
    return { term: time, type: { ...time.type, family: 'date' }, map: (seconds) => seconds / 86_400n };
  }

  async #compare(comparison: Comparison, expr: Expr, other: Expr, inList = false): Promise<PartTest> {
    const operand = this.#operand(expr);
    if (!operand || columnsOf(other).size > 0) return unknown;
    const { term, type, map } = operand;
    const constant = await this.#constants.evaluate(other);
    if (inList && !isPlainMember(constant.type, type)) return unknown;
    const value = await this.#constants.comparedValue(constant, type);
    if (value === undefined || Number.isNaN(value)) return unknown;
    const carry = (bound: Bound) => (typeof bound === 'bigint' ? map(bound) : bound);
    return (ranges) => {
      const range = ranges(term);
      if (!range) return canBeEither;
      const ofNaN = range.hasNaN ? (comparison === 'notEquals' ? canBeTrue : canBeFalse) : 0;
      if (!range.bounds) return ofNaN;
      return ofNaN | compareRanges(comparison, carry(range.bounds[0]), carry(range.bounds[1]), value, value);
    };
  }
}

function negated(test: PartTest): PartTest {
  return test === unknown ? unknown : (ranges) => negate(test(ranges));
}
