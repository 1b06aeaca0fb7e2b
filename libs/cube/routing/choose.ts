/** Picks the cheapest of a SELECT's options, for one snapshot and one query's constants. */
import type { Part } from '#catalog';
import { memoize, present, rowsIn } from '#common';
import type { Vocabulary } from '#kernel';
import { definitionOf, keyElements, namesIn } from '#parts';
import { type Constants, columnParts, Declined, decline, orReason } from '#planner';
import { conjunctsOf, type Expr, type Select } from '#sql';
import { type Cube, factOf } from '../cube.ts';
import { holdsStates } from '../cuboid.ts';
import { columnsIn } from '../model.ts';
import { type WholeBuckets, wholeBuckets } from './buckets.ts';
import { type Coverage, coverageOf } from './coverage.ts';
import { lengthOf, secondsPerDay } from './grains.ts';
import type { Range } from './match.ts';
import type { Option, Routable } from './options.ts';

export interface Candidate {
  readonly option: Option;
  readonly cube: Cube;
  readonly coverage: Coverage;
  /** In rows of a cuboid that the compiled engine scans. */
  readonly cost: number;
}

export interface Choice extends Candidate {
  readonly buckets?: WholeBuckets;
  readonly select: Select;
}

const costs = {
  /** Of a further branch or join. */
  extraStep: 200_000,
  /** Of any statement on the kernel, which joins to a cuboid and merges states, and of each row there. */
  kernel: { statement: 2_000_000, row: 5 },
  rawRow: 2,
  /** The share of sorted rows that a filter on the first column of their order is taken to leave. */
  pruned: 0.05,
  /** Below this a cuboid is always worth it. */
  negligible: 500_000,
  /** The time that a fact table is taken to span. */
  spanSeconds: 365 * secondsPerDay,
};

const filters = (conditions: readonly Expr[], place: number, name: string | undefined) =>
  conditions
    .flatMap(columnsIn)
    .map(columnParts)
    .some((it) => it?.place === place && it.name === name);

function candidateOf(option: Option, cube: Cube, vocabulary: Vocabulary): Candidate {
  const coverage = coverageOf(cube, option, vocabulary);
  const { cuboid, rows, range, pairing, aggregates } = option.match;
  const conditions = [...conjunctsOf(rows.where), ...(range ? [range.bucketing.value] : [])];
  const share = filters(conditions, 0, cuboid.dimensions[0]?.name) ? costs.pruned : 1;
  const read = new Set(
    aggregates.flatMap(({ inputs }) => inputs.flatMap(({ column }) => columnParts(column)?.name ?? [])),
  );
  const isOnKernel = rows.joins !== undefined || cuboid.measures.some((it) => holdsStates(it) && read.has(it.name));

  const fact = factOf(cube);
  const [firstKey] = keyElements(definitionOf(fact.schema).orderBy).flatMap(namesIn);
  const rawShare = filters(option.question.star.conditions, present(pairing[0]), firstKey) ? costs.pruned : 1;
  const ofRaw = (parts: readonly Part[]) => costs.rawRow * rawShare * rowsIn(parts);
  const scanned = share * rowsIn(coverage.table.parts) + ofRaw(coverage.rest?.parts ?? []);
  if (scanned > costs.negligible + ofRaw(fact.parts)) decline("the table's own order suits the query better");
  const cost = isOnKernel ? costs.kernel.statement + costs.kernel.row * scanned : scanned;
  const steps = (rows.joins?.length ?? 0) + (coverage.rest ? 1 : 0);
  return { option, cube, coverage, cost: cost + costs.extraStep * steps };
}

/** The options that can serve in a snapshot, cheapest first. `refuse` hears of the others. */
export function candidatesOf(
  { options }: Routable,
  cubes: readonly Cube[],
  vocabulary: Vocabulary,
  refuse: (option: Option, reason: string) => void,
): Candidate[] {
  const candidates = options.flatMap((option) => {
    try {
      return candidateOf(option, present(cubes.find(({ table }) => table.id === option.cubeId)), vocabulary);
    } catch (error) {
      if (!(error instanceof Declined)) throw error;
      refuse(option, error.message);
      return [];
    }
  });
  const width = ({ option }: Candidate) => option.match.cuboid.dimensions.length;
  return candidates.sort((a, b) => a.cost - b.cost || width(a) - width(b));
}

export interface Chooser {
  readonly constants: Constants;
  /** What a constant of the options is in this query. */
  actual(constant: Expr): Expr;
  refuse?(option: Option, reason: string): void;
}

/** Cuts one query's time range once for each grain, however many cuboids have that. */
class Ranges {
  readonly #chooser: Chooser;
  readonly #known = new Map<string, Promise<WholeBuckets | Declined>>();

  constructor(chooser: Chooser) {
    this.#chooser = chooser;
  }

  of({ bucketing: { grain }, bounds, key }: Range): Promise<WholeBuckets | Declined> {
    const { constants, actual } = this.#chooser;
    return memoize(this.#known, key, () => {
      const given = bounds.map(({ comparison, constant }) => ({ comparison, constant: actual(constant) }));
      return orReason(wholeBuckets(grain, given, constants));
    });
  }
}

function costOfEdges({ option, cube }: Candidate, buckets: WholeBuckets | undefined): number {
  const { range } = option.match;
  if (!range || !buckets?.hasEdges) return 0;
  const share = lengthOf(range.bucketing.grain) / costs.spanSeconds;
  return costs.extraStep + costs.rawRow * share * rowsIn(factOf(cube).parts);
}

/** A coarser cuboid is smaller, but can leave longer edges to be read raw. Only one that would win is checked. */
export async function choose(candidates: readonly Candidate[], chooser: Chooser): Promise<Choice | undefined> {
  const ranges = new Ranges(chooser);
  let best: Choice | undefined;
  for (const candidate of candidates) {
    if (best && best.cost <= candidate.cost) break;
    const { option, cube, coverage } = candidate;
    const buckets = option.match.range && (await ranges.of(option.match.range));
    if (buckets instanceof Declined) {
      chooser.refuse?.(option, buckets.message);
      continue;
    }
    const cost = candidate.cost + costOfEdges(candidate, buckets);
    if (best && best.cost <= cost) continue;
    const rewrite = await option.checked(buckets?.hasEdges === true || coverage.rest !== undefined);
    if (rewrite instanceof Declined) chooser.refuse?.(option, rewrite.message);
    else best = { option, cube, coverage, cost, buckets, select: rewrite.select(buckets, coverage.rest) };
  }
  return best;
}
