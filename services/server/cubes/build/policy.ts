/** What a cube's builder has to do next. It follows from the catalog and the time alone. */
import { datesFrom, type Part, type Piece } from '#catalog';
import { memoize, rowsIn } from '#common';
import { sizeOf } from '../../writes/commit.ts';
import { ageOf, byLifeExpectancy, chooseRollup, largePartRows } from './rollups.ts';
import { batchRowsMax, fitsLeaf, type Holding, idsOf, type Survey, sourcesKey } from './stock.ts';

export interface Step {
  readonly cuboid: string;
  /** Pieces of the same cuboid to merge. Without any, it is made from a parent's piece or from raw rows. */
  readonly inputs: readonly Piece[];
}

/** Pieces with the same sources, which are committed together. */
export interface Task {
  readonly kind: 'leaf' | 'merge' | 'rollup';
  readonly sources: readonly Part[];
  /** Parents first. */
  readonly steps: readonly Step[];
  /** Whether it is about so many rows that it should not wait for the builder's rest. */
  readonly isUrgent: boolean;
}

export interface Occasion {
  readonly nowMs: number;
  /** For a sync, the fact table's last block at its start. Later rows are then left alone, and nothing waits. */
  readonly syncBlock?: number;
  /** The budget has no room for another leaf. */
  readonly isFull?: boolean;
}

/** Queries compute small parts on the fly, and most are merged away. They wait until one of these is reached. */
export const ripe = { rows: 100_000, parts: 32, ageMs: 5000 } as const;
const batchPartsMax = 256;
/** While leaves are still coming, a smaller rollup would only be written again. */
const earlyRollupPiecesMin = 16;
/** Only below this share of the budget are leaves that a rollup stands for built again. */
const roomyShare = 0.5;

type Want = Omit<Task, 'steps' | 'isUrgent'> & Step;

/** The sources of the leaves that these parts get. */
export function newBatches(parts: readonly Part[]): Part[][] {
  const batches: Part[][] = parts.filter(({ rows }) => rows >= ripe.rows).map((part) => [part]);
  const small = parts.filter(({ rows }) => rows < ripe.rows);
  let [batch, rows]: [Part[], number] = [[], 0];
  // A partition's parts are merged and dropped together.
  for (const part of small.sort((a, b) => a.partitionId.localeCompare(b.partitionId))) {
    if (rows + part.rows > batchRowsMax || batch.length === batchPartsMax) [batch, rows] = [[], 0];
    if (batch.push(part) === 1) batches.push(batch);
    rows += part.rows;
  }
  return batches;
}

class Planner {
  readonly #survey: Survey;
  readonly #occasion: Occasion;
  /** By fact part, the sources of the leaves that larger cuboids have or will get. */
  readonly #parents = new Map<Part, Map<string, readonly Part[]>>();
  /** Of the fact parts that some cuboid has no leaf for. */
  readonly #lackingIds: ReadonlySet<string>;
  #roomBytes: number;

  constructor(survey: Survey, occasion: Occasion) {
    this.#survey = survey;
    this.#occasion = occasion;
    this.#lackingIds = new Set(survey.holdings.flatMap(({ leaves }) => idsOf(leaves.uncovered)));
    this.#roomBytes = roomyShare * survey.stock.bytesMax - sizeOf(survey.stock.parts).bytes;
  }

  /** To be called for each cuboid in turn. */
  wantsOf(holding: Holding): Want[] {
    const { cuboid, top, leaves } = holding;
    const survey = this.#survey;
    const want = (kind: Task['kind'], inputs: readonly Piece[], sources = this.#factPartsOf(inputs)) => ({
      kind,
      sources,
      inputs,
      cuboid: cuboid.id,
    });
    const batches = this.#newLeaves(holding);
    const outdated = survey.outdatedIn(top);
    const beneath = survey.outdatedIn(leaves).filter((group) => fitsLeaf(this.#factPartsOf(group)));
    const merges = [...outdated, ...beneath].filter((group) => group.length > 1).map((group) => want('merge', group));
    const busy = new Set(outdated.flat());
    const rollups = this.#rollups(
      top.pieces.filter((piece) => !busy.has(piece)),
      cuboid.rows,
    ).filter((inputs) => batches.length + merges.length === 0 || inputs.length >= earlyRollupPiecesMin);
    return [
      ...merges.filter(({ sources }) => sources.some(this.#isWanted)),
      ...batches.map((batch) => want('leaf', [], batch)),
      ...rollups.map((inputs) => want('rollup', inputs)),
    ];
  }

  readonly #isWanted = (part: Part) => datesFrom(part, this.#occasion.syncBlock ?? Number.POSITIVE_INFINITY);

  #factPartsOf(pieces: readonly Piece[]): readonly Part[] {
    return [...new Set(pieces.flatMap((piece) => this.#survey.factPartsOf(piece)))];
  }

  #newLeaves(holding: Holding): (readonly Part[])[] {
    const { top, leaves } = holding;
    const [unread, leafless] = [new Set(top.uncovered), new Set(leaves.uncovered)];
    const missing = this.#occasion.isFull ? [] : this.#ripeOf(this.#missing(holding));
    // Apart, or a batch could overlap a piece of each cover, and be of use to neither.
    const batches = [
      missing.filter((part) => unread.has(part) && leafless.has(part)),
      missing.filter((part) => !unread.has(part)),
      missing.filter((part) => !leafless.has(part)),
    ].flatMap((parts) => this.#batchesOf(parts));
    const stored = leaves.pieces.filter(({ sources: [first = ''] }) => this.#lackingIds.has(first));
    for (const sources of [...stored.map((piece) => this.#survey.factPartsOf(piece)), ...batches]) {
      const key = `${sources[0]?.id} ${sources.length}`;
      for (const part of sources) memoize(this.#parents, part, () => new Map()).set(key, sources);
    }
    return batches;
  }

  /** Where it can, with the sources that a larger cuboid's leaf has, so that they are made from that. */
  #batchesOf(parts: readonly Part[]): (readonly Part[])[] {
    const left = new Set(parts);
    const batches: (readonly Part[])[] = [];
    for (const part of left) {
      const known = [...(this.#parents.get(part)?.values() ?? [])];
      const batch = known.find((sources) => sources.every((it) => left.has(it)));
      if (batch) batches.push(batch);
      for (const taken of batch ?? []) left.delete(taken);
    }
    return [...batches, ...newBatches([...left])];
  }

  /** The parts that queries read raw, and those that only a rollup covers if there is room for their leaves. */
  #missing({ top, leaves }: Holding): Part[] {
    const unread = new Set(top.uncovered);
    // A leaf is no larger than the rollup that holds its rows.
    const bytes = top.pieces.reduce((most, piece) => Math.max(most, this.#survey.sizeOf([piece]).bytes), 0);
    return [...new Set([...unread, ...leaves.uncovered])].filter(this.#isWanted).filter((part) => {
      if (unread.has(part)) return true;
      this.#roomBytes -= bytes;
      return this.#roomBytes >= 0;
    });
  }

  #ripeOf(parts: readonly Part[]): readonly Part[] {
    const { nowMs, syncBlock } = this.#occasion;
    const small = parts.filter(({ rows }) => rows < ripe.rows);
    const areRipe =
      syncBlock !== undefined ||
      small.length >= ripe.parts ||
      rowsIn(small) >= ripe.rows ||
      small.some((part) => ageOf(part, nowMs) >= ripe.ageMs);
    return areRipe ? parts : parts.filter(({ rows }) => rows >= ripe.rows);
  }

  #rollups(pieces: readonly Piece[], rowsMax: number): Piece[][] {
    const survey = this.#survey;
    const { nowMs, syncBlock, isFull = false } = this.#occasion;
    const isThorough = syncBlock !== undefined || isFull;
    const groups = isThorough
      ? [pieces.filter((piece) => survey.factPartsOf(piece).every(this.#isWanted))]
      : byLifeExpectancy(pieces, nowMs, survey);
    return groups.map((group) => chooseRollup(group, rowsMax, isThorough, survey)).filter(({ length }) => length > 0);
  }
}

const order: readonly Task['kind'][] = ['merge', 'rollup', 'leaf'];

/** Merges come first, since their inputs are lost at the fact table's next merge. No task depends on another. */
export function dueTasks(survey: Survey, occasion: Occasion): Task[] {
  const planner = new Planner(survey, occasion);
  const tasks = new Map<string, Task & { steps: Step[] }>();
  for (const { kind, sources, ...step } of survey.holdings.flatMap((holding) => planner.wantsOf(holding))) {
    const { steps } = memoize(tasks, sourcesKey(idsOf(sources)), () => {
      const isLarge =
        kind === 'rollup' ? sources.every(({ rows }) => rows >= largePartRows) : rowsIn(sources) >= ripe.rows;
      return { kind, sources, steps: [], isUrgent: isLarge || occasion.syncBlock !== undefined };
    });
    if (steps.at(-1)?.cuboid !== step.cuboid) steps.push(step);
  }
  return order.flatMap((kind) => [...tasks.values()].filter((task) => task.kind === kind));
}
