/** What cubes can do for all queries of one shape. It is worked out from one of them, and then given the constants of each. */
import type { Snapshot, Table, Version } from '#catalog';
import { memoize, present, QueryError } from '#common';
import {
  type Alignment,
  type Candidate,
  type Cube,
  candidatesOf,
  cubesIn,
  type Option,
  openCube,
  type Routable,
  routablesOf,
  tablesNamedBy,
} from '#cube';
import { engineOf } from '#parts';
import { type BoundQuery, callsIn, decline, findTableById, liftConstants, visitDeep, withConstants } from '#planner';
import {
  childrenOf,
  type Expr,
  integerLiteral,
  nullLiteral,
  printExpr,
  printQuery,
  type Query,
  type Select,
  type Setting,
} from '#sql';
import { Consulted } from '../cache/consulted.ts';
import type { Context, Services } from '../context.ts';
import { bind } from '../statements/plan.ts';

/** The candidates of each routable SELECT in one snapshot. */
export interface Offer {
  readonly candidates: readonly (readonly Candidate[])[];
  readonly refusals: ReadonlyMap<Option, string>;
}

const stamps = new WeakMap<Snapshot, string>();

const cubesStampOf = (snapshot: Snapshot) =>
  memoize(stamps, snapshot, () =>
    cubesIn(snapshot)
      .map(({ id, schemaVersion }) => `${id} ${schemaVersion}`)
      .join(),
  );

const literalsIn = (expr: Expr): Expr[] => (expr.kind === 'literal' ? [expr] : childrenOf(expr).flatMap(literalsIn));

/**
 * What may be a key within HAVING, where a rewrite puts a column in its place. In a subtotal that differs from computing
 * it, so there even a condition that only another constant would make a key counts.
 */
function keysInHaving({ options: [option] }: Routable): Expr[] {
  const having = option?.question.star.clauses.having;
  if (!having) return [];
  const texts = option.question.keys.map(printExpr);
  return callsIn(having).filter((it) => option.question.hasSubtotals || texts.includes(printExpr(it)));
}

export class Shape {
  readonly bound: BoundQuery;
  /** Those of the query that it was worked out from. */
  readonly constants: readonly Expr[];
  /** The cubes whose fact table the query reads. */
  readonly cubes: readonly Table[];
  readonly routables: Promise<readonly Routable[]>;
  readonly #consulted = new Consulted();
  readonly #meanings: string;
  readonly #query: Query;
  #checked: Version;
  /** Whether the kernel refused something, which one of its constants can be the cause of. */
  #wasRefused = false;
  #offer: { readonly snapshot: Snapshot; readonly tables: readonly Table[]; readonly offer: Offer } | undefined;

  constructor(
    query: Query,
    constants: readonly Expr[],
    context: Context,
    isAligned: (it: Alignment) => Promise<boolean>,
  ) {
    const { snapshot } = context;
    const watched = this.#consulted.watch(snapshot);
    this.bound = bind(query, { ...context, snapshot: watched });
    this.constants = constants;
    const isRead = (table: Table | undefined) => this.bound.reads.some((read) => read.table === table);
    this.cubes = cubesIn(snapshot).filter((cube) => isRead(tablesNamedBy(cube, snapshot)[0]));
    for (const cube of this.cubes) tablesNamedBy(cube, watched);
    this.#meanings = this.#meaningsIn(snapshot);
    this.#query = query;
    this.#checked = snapshot.version;
    const cubes = this.#open(snapshot, context);
    const analyzer = analyzerOf(this.bound, context);
    const describe: typeof analyzer.describe = (select, others) =>
      analyzer.describe(select, others).catch((error) => {
        this.#wasRefused = true;
        throw error;
      });
    this.routables =
      cubes.length === 0 ? Promise.resolve([]) : routablesOf(cubes, { ...analyzer, describe, isAligned });
  }

  /** Whether every name and cube is the same in that snapshot. */
  holdsIn(snapshot: Snapshot): boolean {
    if (snapshot.version !== this.#checked && this.#meaningsIn(snapshot) !== this.#meanings) return false;
    this.#checked = snapshot.version;
    return true;
  }

  isReusable(routables: readonly Routable[]): boolean {
    if (this.#wasRefused) return false;
    if (routables.every(({ options }) => options.length === 0)) return true;
    // Binding these looks at their parts, or at a setting that is in no key.
    const { lookups, reads } = this.bound;
    const isOfMoment =
      lookups.length > 0 ||
      printQuery(this.#query).includes('getSetting') ||
      reads.some(({ table }) => engineOf(table.schema)?.family === 'log');
    return !isOfMoment && this.#takesOtherConstants(routables);
  }

  /** Constants are swapped by their identity, so none may stand elsewhere too, or have been copied on the way. */
  #takesOtherConstants(routables: readonly Routable[]): boolean {
    const literals = new Set(this.constants.flatMap(literalsIn).filter((it) => it !== nullLiteral));
    const swaps = new Map(this.constants.map((constant) => [constant, integerLiteral(0)]));
    const conditions = routables.flatMap(({ options }) => options[0]?.question.star.conditions ?? []);
    let isClean = liftConstants(withConstants(this.#query, swaps)).key === liftConstants(this.#query).key;
    for (const query of [this.bound.query, { kind: 'select', columns: conditions } as const]) {
      visitDeep(withConstants(query, swaps), {
        expr(expr) {
          isClean &&= !literals.has(expr);
        },
      });
    }
    return (
      isClean &&
      !routables
        .flatMap(keysInHaving)
        .flatMap(literalsIn)
        .some((it) => literals.has(it))
    );
  }

  offerIn(routables: readonly Routable[], context: Context): Offer {
    const { snapshot } = context;
    if (this.#offer?.snapshot === snapshot) return this.#offer.offer;
    const tables = [
      ...this.#consulted.in(snapshot).tables,
      ...this.cubes.map((cube) => present(findTableById(snapshot, cube))),
    ];
    const known = this.#offer?.tables.every((table, index) => table === tables[index]) ? this.#offer?.offer : undefined;
    this.#offer = { snapshot, tables, offer: known ?? this.#makeOffer(routables, context) };
    return this.#offer.offer;
  }

  #makeOffer(routables: readonly Routable[], context: Context): Offer {
    const cubes = this.#open(context.snapshot, context);
    const refusals = new Map<Option, string>();
    const refuse = (option: Option, reason: string) => void refusals.set(option, reason);
    return { candidates: routables.map((it) => candidatesOf(it, cubes, context.kernel.vocabulary, refuse)), refusals };
  }

  #open(snapshot: Snapshot, { kernel }: Context): Cube[] {
    const opened = this.cubes.map((cube) =>
      openCube(present(findTableById(snapshot, cube)), snapshot, kernel.vocabulary),
    );
    return opened.flatMap((cube) => (cube instanceof QueryError ? [] : cube));
  }

  #meaningsIn(snapshot: Snapshot): string {
    return this.#consulted.in(snapshot).meanings + cubesStampOf(snapshot);
  }
}

export type Analyzing = Services & Pick<Context, 'kernelSettings'>;

/** It is kept with the shape, so it holds nothing of one statement. */
export function analyzerOf(bound: BoundQuery, { schemas, describer, kernel, kernelSettings: settings }: Analyzing) {
  const isNulls = ({ name }: Setting) => name === 'join_use_nulls';
  const outermost = bound.query.kind === 'select' ? (bound.query.settings ?? []) : [];
  const given = [...settings, ...outermost].filter(isNulls).slice(-1);
  async function describe(select: Select, others: readonly Table[] = []) {
    const process = await schemas.define(
      ...[...bound.reads.map(({ table }) => table), ...others].map((it) => ({ ...it, parts: [] })),
    );
    return describer.header(process, { ...select, settings: given.length > 0 ? given : undefined }).catch((error) => {
      if (error instanceof QueryError && error.isCallersFault)
        decline(`the kernel refuses to read it so (${error.codeName})`);
      throw error;
    });
  }
  return { bound, vocabulary: kernel.vocabulary, settings, describe };
}
