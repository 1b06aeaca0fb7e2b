/** A cube and its fact table in memory, in which every part and piece knows whose rows it holds. */
import type { NewPart, Part, Piece } from '#catalog';
import { invariant, present } from '#common';
import { nameParts } from '../../../../../libs/catalog/part-names.ts';
import { dueTasks, type Occasion, type Task } from '../policy.ts';
import { idsOf, pieceIdOf, type Stock, Survey } from '../stock.ts';
import { isTidy, keptOf } from '../tidy.ts';

const roundsMax = 200;

export class ModelCube {
  nowMs = 1_000_000;
  factParts: Part[] = [];
  pieces: Piece[] = [];
  cuboids: Stock['cuboids'];
  joined = 'joined';
  bytesMax = Number.POSITIVE_INFINITY;
  lastBlock = 0;
  commits = 0;
  /** Fact rows that were read to make leaves of the first cuboid. */
  readRows = 0;
  #ids = 0;
  readonly #parts = new Map<string, NewPart>();
  /** By the id of a fact part or of a piece's part. Each insert's rows go by one name, and get another if they change. */
  readonly #contents = new Map<string, readonly string[]>();

  /** Each number is the most rows that a cuboid can have. */
  constructor(...cuboidRows: number[]) {
    this.cuboids = cuboidRows.map((rows, index) => ({ id: `cuboid${index}`, rows }));
  }

  survey(more: readonly Piece[] = []): Survey {
    const pieces = [...this.pieces, ...more.filter(({ id }) => !this.pieces.some((it) => it.id === id))];
    const parts = pieces.flatMap(({ partIds }) => partIds.map((id) => present(this.#parts.get(id))));
    const { factParts, cuboids, joined, bytesMax } = this;
    return new Survey({ factParts, cuboids, joined, bytesMax, pieces, parts });
  }

  get bytes(): number {
    return this.survey().sizeOf(this.pieces).bytes;
  }

  contentsOf(held: readonly (Part | Piece)[]): string[] {
    const ids = held.flatMap((it) => ('partIds' in it ? it.partIds : it.id));
    return ids.flatMap((id) => present(this.#contents.get(id))).sort();
  }

  insert(rows: number): Part {
    return this.#replace([], rows);
  }

  merge(inputs: readonly Part[], keepsRows = true): Part {
    const rows = inputs.reduce((sum, part) => sum + part.rows, 0);
    return this.#replace(inputs, rows, keepsRows);
  }

  /** Deletes some of a part's rows. */
  mutate(part: Part): Part {
    return this.#replace([part], Math.ceil(part.rows / 2), false, ++this.lastBlock);
  }

  drop(part: Part): void {
    this.factParts = this.factParts.filter((it) => it !== part);
  }

  changeJoined(): void {
    this.joined += '+';
  }

  due(occasion: Partial<Occasion> = {}): Task[] {
    return dueTasks(this.survey(), { nowMs: this.nowMs, ...occasion });
  }

  build({ sources, steps }: Task): Piece[] {
    const factRows = sources.reduce((sum, { rows }) => sum + rows, 0);
    if (steps[0]?.cuboid === this.cuboids[0]?.id && steps[0]?.inputs.length === 0) this.readRows += factRows;
    return steps.map(({ cuboid, inputs }) => {
      const rows = Math.min(factRows, present(this.cuboids.find(({ id }) => id === cuboid)).rows);
      const part = this.#newPart(rows, this.contentsOf(inputs.length > 0 ? inputs : sources));
      const named = { cuboid, joined: this.joined, sources: idsOf(sources) };
      return { id: pieceIdOf(named), ...named, partIds: [part.id], uniqueJoins: [], keepsRows: true };
    });
  }

  /** False if the pieces do not fit the budget. */
  commit(built: readonly Piece[]): boolean {
    const survey = this.survey(built);
    const kept = keptOf(survey, built.length === 0);
    if (survey.sizeOf(kept).bytes > this.bytesMax) return false;
    const had = new Set(this.pieces);
    this.pieces = [...this.pieces.filter((it) => kept.includes(it)), ...kept.filter((it) => !had.has(it))];
    this.commits++;
    return true;
  }

  /** Does what the builder does, until nothing is due. Returns whether the budget stopped it. */
  settle(occasion: Partial<Occasion> = {}): boolean {
    let fullBytes: number | undefined;
    for (let round = 0; round < roundsMax; round++) {
      if (!isTidy(this.survey())) {
        this.commit([]);
        continue;
      }
      if (this.survey().readBytes < (fullBytes ?? 0)) fullBytes = undefined;
      const tasks = this.due({ ...occasion, isFull: fullBytes !== undefined }).slice(0, 16);
      if (tasks.length === 0) return fullBytes !== undefined;
      for (const task of tasks) {
        if (this.commit(this.build(task))) continue;
        if (task.kind !== 'leaf') return true;
        fullBytes = this.survey().readBytes;
        break;
      }
    }
    invariant(false, 'The builder never comes to rest');
  }

  sync(): boolean {
    return this.settle({ syncBlock: this.lastBlock });
  }

  #newPart(rows: number, contents?: readonly string[]): NewPart {
    const id = `part${this.#ids++}`;
    const statistics = {
      type: 'Wide',
      marks: 1,
      compressedBytes: 1,
      uncompressedBytes: 1,
      createdMs: this.nowMs,
    } as const;
    const place = { objectKey: id, indexOffset: 0, partitionId: 'all', partition: '', ranges: {} };
    const part = { id, rows, objectBytes: 100 + rows, statistics, ...place };
    this.#parts.set(id, part);
    this.#contents.set(id, contents ?? [id]);
    return part;
  }

  #replace(inputs: readonly Part[], rows: number, keepsRows = false, mutation?: number): Part {
    const made = this.#newPart(rows, keepsRows ? this.contentsOf(inputs) : undefined);
    const [name] = nameParts(inputs, [made], mutation, () => ++this.lastBlock);
    const part = { ...made, name, version: 0, ...(keepsRows && { mergedFrom: idsOf(inputs) }) };
    const placed = this.factParts.flatMap((it) => (it === inputs[0] ? part : inputs.includes(it) ? [] : it));
    this.factParts = inputs.length > 0 ? placed : [...placed, part];
    return part;
  }
}
