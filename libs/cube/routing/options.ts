/** Finds, for each SELECT of a query, the cuboids that could answer it. Nothing here depends on the data. */
import { memoizeAsync, present } from '#common';
import {
  callsIn,
  checkSharesKeepOrder,
  Declined,
  decline,
  isOn,
  meaningfulSettingOf,
  orReason,
  starOf,
  visitDeep,
} from '#planner';
import { type Call, childrenOf, type Expr, expressionsOf, type Query, type Select, type Setting } from '#sql';
import { type Cube, factOf } from '../cube.ts';
import { type Alignment, alignmentsOf } from './grains.ts';
import { pairTables } from './joins.ts';
import { type Match, matchCuboid } from './match.ts';
import { type Analyzer, type Question, questionOf } from './question.ts';
import { Rewrite } from './rewrite.ts';

export interface Matcher extends Analyzer {
  /** The kernel's, from outside the query. */
  readonly settings: readonly Setting[];
  isAligned(alignment: Alignment): Promise<boolean>;
}

/** One cuboid for one SELECT. */
export class Option {
  readonly cubeId: string;
  readonly question: Question;
  readonly match: Match;
  readonly #matcher: Matcher;
  readonly #checked = new Map<boolean, Promise<Rewrite | Declined>>();
  #rewrite: Rewrite | undefined;

  constructor(cubeId: string, question: Question, match: Match, matcher: Matcher) {
    this.cubeId = cubeId;
    this.question = question;
    this.match = match;
    this.#matcher = matcher;
  }

  /** Checking takes the kernel, so it waits until the option is the cheapest. `isMixed` if raw rows are read too. */
  checked(isMixed: boolean): Promise<Rewrite | Declined> {
    return memoizeAsync(this.#checked, isMixed, () => orReason(this.#check(isMixed)));
  }

  async #check(isMixed: boolean): Promise<Rewrite> {
    for (const alignment of this.match.derivations.flatMap(({ bucket, grain }) => alignmentsOf(bucket, grain.zone))) {
      if (!(await this.#matcher.isAligned(alignment)))
        decline(`the clocks of ${alignment.zone} cut through its buckets`);
    }
    this.#rewrite ??= new Rewrite(this.question, this.match);
    await this.#rewrite.check(isMixed, this.#matcher);
    return this.#rewrite;
  }
}

export interface Routable {
  readonly select: Select;
  readonly options: readonly Option[];
  /** By the id of each cube that gives no option. */
  readonly reasons: ReadonlyMap<string, string>;
}

function optionsIn(cube: Cube, question: Question, usesNulls: boolean, matcher: Matcher): Option[] {
  const { model, cuboids = decline('its tables have changed, and it is being planned again') } = cube;
  const { id, name } = factOf(cube);
  const places = [...question.star.tables.entries()].filter(([, { table, isLeft }]) => table.id === id && !isLeft);
  // The widest cuboid's reason says the most.
  const widestFirst = cuboids.toSorted((a, b) => b.dimensions.length - a.dimensions.length);
  const matches = places.flatMap(([place]) => {
    const pairing = pairTables(question.star, model, place, usesNulls);
    return widestFirst.map((cuboid) => matchCuboid(question, model, cuboid, pairing));
  });
  const options = matches.flatMap((match) =>
    match instanceof Declined ? [] : new Option(cube.table.id, question, match, matcher),
  );
  if (options.length > 0) return options;
  throw (
    matches[0] ??
    new Declined(places.length > 0 ? 'it has no cuboid' : `the rows that are aggregated are not those of ${name}`)
  );
}

function selectsIn(query: Query): Select[] {
  const selects: Select[] = [];
  visitDeep(query, { select: (select) => selects.push(select) });
  return selects;
}

/** A name from WITH reaches other SELECTs. A rewrite would take it from them, or miss what it means. */
function checkSharedAliases(select: Select, whole: Query): void {
  const [all, within] = [selectsIn(whole), selectsIn(select)];
  const namesOf = (it: Select) => (it.with ?? []).flatMap((item) => (item.kind === 'alias' ? item.name : []));
  const mentions = (it: Select, names: readonly string[]) => {
    const has = (expr: Expr): boolean =>
      expr.kind === 'identifier'
        ? names.includes(present(expr.path[0]))
        : (expr.kind === 'call' && names.includes(expr.name)) || childrenOf(expr).some(has);
    return expressionsOf(it).some(has);
  };
  for (const owner of all.filter((it) => it.with)) {
    const names = namesOf(owner);
    // The first branch of a set operation shares its names with the others.
    const reached = (isAlone(owner, whole) ? selectsIn(owner) : all).filter((it) => it !== owner);
    if (reached.some((it) => (within.includes(it) || within.includes(owner)) && mentions(it, names)))
      decline('a name from WITH reaches another SELECT');
  }
}

/** Whether it is the whole of a query, and not one branch. */
function isAlone(select: Select, whole: Query): boolean {
  const queries = [whole];
  visitDeep(whole, {
    expr: (expr) => expr.kind === 'subquery' && queries.push(expr.query),
    table: ({ source }) => source.kind === 'subquery' && queries.push(source.query),
  });
  return queries.includes(select);
}

function usesNullsIn({ bound, settings }: Matcher): boolean {
  const outermost = bound.query.kind === 'select' ? (bound.query.settings ?? []) : [];
  const usesNulls = isOn([...settings, ...outermost], 'join_use_nulls', false);
  if (bound.settings.some((it) => isOn([it], 'join_use_nulls', usesNulls) !== usesNulls))
    decline('a subquery sets join_use_nulls');
  return usesNulls;
}

/** These act on the finished result, which a rewritten query gives just as the written one does. */
const ofResult =
  /^(max_result_(rows|bytes)|result_overflow_mode|extremes|low_cardinality_allow_in_native_format|output_format_(pretty|native|parquet|arrow|orc|avro|binary)_\w+)$/;

const withoutThoseOfResult = (settings: readonly Setting[]) => settings.filter(({ name }) => !ofResult.test(name));

async function routableOf(select: Select, cubes: readonly Cube[], matcher: Matcher): Promise<Routable> {
  const { bound, vocabulary, settings } = matcher;
  const ask = async () => {
    const meaningful = meaningfulSettingOf(
      { ...bound, settings: withoutThoseOfResult(bound.settings) },
      { vocabulary, settings: withoutThoseOfResult(settings) },
    );
    if (meaningful) decline(`it sets ${meaningful}`);
    if (bound.hasSharedAliases) checkSharedAliases(select, bound.query);
    if (select.with?.some(({ kind }) => kind === 'commonTable') && !isAlone(select, bound.query))
      decline('a name from WITH reaches another SELECT');
    const usesNulls = usesNullsIn(matcher);
    const star = starOf(select, bound, vocabulary, { usesNulls, joinsSubqueries: true });
    for (const { table } of star.tables.slice(0, 1))
      checkSharesKeepOrder(select, [...settings, ...bound.settings], table);
    return { usesNulls, question: await questionOf(select, star, matcher) };
  };
  const asked = await orReason(ask());
  const reasons = new Map<string, string>();
  const options = cubes.flatMap((cube) => {
    try {
      if (asked instanceof Declined)
        throw new Declined(asked.message.replace(/^it /, 'the query ').replace(/^its /, "the query's "));
      return optionsIn(cube, asked.question, asked.usesNulls, matcher);
    } catch (error) {
      if (!(error instanceof Declined)) throw error;
      reasons.set(cube.table.id, error.message);
      return [];
    }
  });
  return { select, options, reasons };
}

/** Outer SELECTs come before those within them. */
export function routablesOf(cubes: readonly Cube[], matcher: Matcher): Promise<Routable[]> {
  const isAggregate = ({ name }: Call) => matcher.vocabulary.findFunction(name)?.aggregate;
  const aggregates = (it: Select) => it.groupBy || it.distinct || expressionsOf(it).flatMap(callsIn).some(isAggregate);
  return Promise.all(
    selectsIn(matcher.bound.query)
      .reverse()
      .filter(aggregates)
      .map((select) => routableOf(select, cubes, matcher)),
  );
}
