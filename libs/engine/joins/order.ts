/** Chooses the table that is scanned, and the order in which each of its rows finds its match in the others. */
import { present, rowsIn } from '#common';
import { definitionOf, keyElements } from '#parts';
import { columnsOf, decline, isPure, unlessDeclinedNow } from '#planner';
import { allOf, call, type Expr, nullLiteral, printExpr } from '#sql';
import { local, placesIn } from './flat-columns.ts';
import type { JoinScope, Source } from './sources.ts';

export interface KeyPair {
  /** Over the source that is looked up. */
  readonly own: Expr;
  /** Over one of the sources before it. */
  readonly probe: Expr;
  readonly condition: Expr;
}

export interface Step {
  readonly place: number;
  readonly keys: readonly KeyPair[];
  /** Only rows of the source that pass it can match. */
  readonly only?: Expr;
}

export interface JoinOrder {
  readonly root: number;
  readonly steps: readonly Step[];
  /** The conditions that no step has used. */
  readonly rest: readonly Expr[];
}

class Planner {
  readonly #sources: readonly Source[];
  readonly #scope: JoinScope;

  constructor(sources: readonly Source[], scope: JoinScope) {
    this.#sources = sources;
    this.#scope = scope;
  }

  rowsOf(place: number): number {
    const table = this.#tableAt(place);
    return table ? rowsIn(table.parts) : 0;
  }

  /** A guess that no two rows of the source have one key. */
  isLikelyUnique({ place, keys }: Step): boolean {
    const table = this.#tableAt(place);
    if (!table || this.#sources[place]?.role === 'test') return true;
    const { orderBy, primaryKey } = definitionOf(table.schema);
    const sortKey = keyElements(primaryKey ?? orderBy).map(printExpr);
    return sortKey.length > 0 && sortKey.every((sql) => keys.some(({ own }) => printExpr(local(own)) === sql));
  }

  from(root: number, conditions: readonly Expr[]): JoinOrder {
    const steps: Step[] = [];
    for (const joined = new Set([root]); joined.size < this.#sources.length; ) {
      const ready = [...this.#sources.keys()].flatMap((place) => this.#step(place, joined, conditions) ?? []);
      const next = ready.find((step) => this.isLikelyUnique(step)) ?? this.#largest(ready);
      steps.push(next);
      joined.add(next.place);
    }
    const used = new Set(steps.flatMap(({ keys }) => keys.map(({ condition }) => condition)));
    return { root, steps, rest: conditions.filter((condition) => !used.has(condition)) };
  }

  #largest(steps: readonly Step[]): Step {
    const [step] = steps.toSorted((a, b) => this.rowsOf(b.place) - this.rowsOf(a.place));
    return step ?? decline('a table is joined by no equality');
  }

  #tableAt(place: number) {
    const { origin } = present(this.#sources[place]);
    return typeof origin === 'number' ? this.#scope.tables[origin] : undefined;
  }

  #step(place: number, joined: ReadonlySet<number>, conditions: readonly Expr[]): Step | undefined {
    const { role, on } = present(this.#sources[place]);
    if (joined.has(place)) return undefined;
    if (!on.flatMap(placesIn).every((other) => other === place || joined.has(other))) return undefined;
    const keys = (role === 'inner' ? conditions : on).flatMap((it) => this.#keyPair(it, place, joined) ?? []);
    const [first, ...others] = keys;
    if (!first) return undefined;

    const rest = on.filter((it) => !keys.some(({ condition }) => condition === it));
    const over = (wanted: number | undefined) => rest.filter((it) => `${placesIn(it)}` === `${wanted}`);
    const [own, probing] = [over(place), over(placesIn(first.probe)[0])];
    if (own.length + probing.length < rest.length || !rest.every((it) => isPure(it, this.#scope.vocabulary)))
      decline('a condition of a left join is neither an equality nor a filter of one side');
    // NULL matches nothing.
    const when = allOf(probing);
    const probe = when ? call('if', when, first.probe, nullLiteral) : first.probe;
    return { place, keys: [{ ...first, probe }, ...others], only: allOf(own) };
  }

  #keyPair(condition: Expr, place: number, joined: ReadonlySet<number>): KeyPair | undefined {
    if (condition.kind !== 'call' || condition.name !== 'equals') return undefined;
    if (columnsOf(condition).size < 2 || !isPure(condition, this.#scope.vocabulary)) return undefined;
    const own = condition.args.find((side) => `${placesIn(side)}` === `${place}`);
    const probe = condition.args.find((side) => placesIn(side).length === 1 && joined.has(present(placesIn(side)[0])));
    return own && probe && { own, probe, condition };
  }
}

/** Each row of the root must have one match at most, which only the data can tell. The likeliest order is first. */
export function joinOrders(sources: readonly Source[], conditions: readonly Expr[], scope: JoinScope): JoinOrder[] {
  const planner = new Planner(sources, scope);
  const roots = [...sources.keys()]
    .filter((place) => sources[place]?.role === 'inner' && typeof sources[place].origin === 'number')
    .sort((a, b) => planner.rowsOf(b) - planner.rowsOf(a));
  const [largest = decline('it scans no stored table'), ...others] = roots;
  const doubts = ({ steps }: JoinOrder) => steps.filter((step) => !planner.isLikelyUnique(step)).length;
  return [
    planner.from(largest, conditions),
    ...others.flatMap((root) => unlessDeclinedNow(() => planner.from(root, conditions)) ?? []),
  ].sort((a, b) => doubts(a) - doubts(b));
}
