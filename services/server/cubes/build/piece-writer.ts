/** Has write workers make a task's pieces. */
import { LRUCache } from 'lru-cache';
import type { NewPart, Part, Piece } from '#catalog';
import { memoizeAsync, present, rowsIn } from '#common';
import { type Cube, type Cuboid, coverOf, factOf, isWithin, partsOf, piecesOf } from '#cube';
import { tableScan } from '#parts';
import type { Fragment } from '#planner';
import type { Job } from '../../background/jobs.ts';
import type { Warehouse } from '../../compute/warehouse.ts';
import type { Storage } from '../../context.ts';
import { metrics } from '../../metrics.ts';
import { type Keep, sizeOf } from '../../writes/commit.ts';
import { preload } from '../../writes/preload.ts';
import { write } from '../../writes/write.ts';
import type { Step, Task } from './policy.ts';
import { ofPieces, ofRawRows, repeatedKeys, rowsCounted } from './queries.ts';
import { idsOf, pieceIdOf } from './stock.ts';
import type { Built } from './survey-cube.ts';

/** What queries may assume of a piece's joins. */
type Joins = Pick<Piece, 'uniqueJoins' | 'keepsRows'>;

interface Held {
  readonly cuboid: Cuboid;
  readonly piece: Piece;
  readonly parts: readonly NewPart[];
}

/** Smaller pieces are fetched in one request anyway. */
const preloadBytesMin = 1 << 20;
const client = 'cube builds';

/** By cube, layout and state of the joined tables. */
const uniqueJoinsKnown = new LRUCache<string, Promise<number[]>>({ max: 1000 });

const common = (all: readonly Joins[]): Joins => ({
  uniqueJoins: present(all[0]).uniqueJoins.filter((place) => all.every((it) => it.uniqueJoins.includes(place))),
  keepsRows: all.every(({ keepsRows }) => keepsRows),
});

export class PieceWriter {
  readonly #storage: Storage;
  readonly #warehouse: Warehouse<'write'>;
  readonly #cube: Cube;
  readonly #cuboids: readonly Cuboid[];
  readonly #job: Job;
  readonly #stored: ReadonlyMap<string, Piece>;

  /** The caller keeps the cube's snapshot pinned. */
  constructor(storage: Storage, warehouse: Warehouse<'write'>, cube: Cube, job: Job) {
    this.#storage = storage;
    this.#warehouse = warehouse;
    this.#cube = cube;
    this.#cuboids = present(cube.cuboids);
    this.#job = job;
    this.#stored = new Map(cube.table.pieces?.map((piece) => [piece.id, piece]));
  }

  async write({ sources, steps }: Task, keep: Keep): Promise<Built> {
    const made: Held[] = [];
    for (const step of steps) {
      made.push(await this.#step(step, sources, made, keep));
      this.#job.info.stepsDone++;
    }
    await Promise.all(made.map((held, index) => this.#preload(held, present(steps[index]))));
    return { pieces: made.map(({ piece }) => piece), parts: made.flatMap(({ parts }) => parts) };
  }

  async #step(step: Step, sources: readonly Part[], made: readonly Held[], keep: Keep): Promise<Held> {
    const cube = this.#cube;
    const { vocabulary } = this.#storage.kernel;
    const cuboid = present(this.#cuboids.find(({ id }) => id === step.cuboid));
    const named = { cuboid: cuboid.id, joined: cube.joined, sources: idsOf(sources) };
    const own = step.inputs.map((piece) => ({ cuboid, piece, parts: partsOf(cube, [piece]) }));
    const origin = this.#smallestOrigin(cuboid, named.sources, made, own);
    const inputs = origin.flatMap(({ parts }) => parts);
    const query = origin[0]
      ? ofPieces(cuboid, origin[0].cuboid, inputs, vocabulary)
      : ofRawRows(cube, cuboid, sources, vocabulary);
    const parts = origin[0] && inputs.length === 0 ? [] : keep(await this.#insert(cuboid, query));
    const joins = origin[0]
      ? common(origin.map(({ piece }) => piece))
      : await this.#joinsOf(cuboid, parts, sources, made);

    const [{ info }, { rows, bytes }] = [this.#job, sizeOf(parts)];
    info.readRows += origin[0] ? 0 : rowsIn(sources);
    info.writtenRows += rows;
    info.writtenBytes += bytes;
    metrics.cubePieces.inc({ from: origin[0] ? 'pieces' : 'rows' });
    return { cuboid, parts, piece: { id: pieceIdOf(named), ...named, partIds: idsOf(parts), ...joins } };
  }

  /** The step's own inputs, or a larger cuboid's piece with the same sources. None if it must read raw rows. */
  #smallestOrigin(cuboid: Cuboid, sources: readonly string[], made: readonly Held[], own: readonly Held[]) {
    const parents = this.#cuboids.filter((parent) => parent.id !== cuboid.id && isWithin(cuboid, parent));
    const origins = parents.flatMap((parent): Held[][] => {
      const fresh = made.find((held) => held.cuboid === parent);
      if (fresh) return [[fresh]];
      const piece = this.#stored.get(pieceIdOf({ cuboid: parent.id, joined: this.#cube.joined, sources }));
      return piece ? [[{ cuboid: parent, piece, parts: partsOf(this.#cube, [piece]) }]] : [];
    });
    const rowsOf = (origin: readonly Held[]) => sizeOf(origin.flatMap(({ parts }) => parts)).rows;
    return [...(own.length > 0 ? [own] : []), ...origins].sort((a, b) => rowsOf(a) - rowsOf(b))[0] ?? [];
  }

  async #joinsOf(cuboid: Cuboid, parts: readonly NewPart[], sources: readonly Part[], made: readonly Held[]) {
    if (made[0]) return common([made[0].piece]);
    const { tables, filter } = this.#cube.model;
    const uniqueJoins = await this.#uniqueJoins();
    if (uniqueJoins.length < tables.length - 1 || filter.length > 0) return { uniqueJoins, keepsRows: false };
    const keepsRows = tables.length === 1 || (await this.#count(rowsCounted(cuboid, parts))) === rowsIn(sources);
    return { uniqueJoins, keepsRows };
  }

  #uniqueJoins(): Promise<number[]> {
    const cube = this.#cube;
    return memoizeAsync(
      uniqueJoinsKnown,
      `${cube.table.id} ${cube.table.schema.layout?.stamp} ${cube.joined}`,
      async () => {
        const unique: number[] = [];
        for (let place = 1; place < cube.model.tables.length; place++)
          if ((await this.#count(repeatedKeys(cube, place))) === 0) unique.push(place);
        return unique;
      },
    );
  }

  #insert({ table }: Cuboid, query: Fragment): Promise<NewPart[]> {
    const { signal } = this.#job;
    const { database, settings } = query;
    const columns = table.schema.columns.map(({ name }) => name);
    return write(
      this.#storage,
      { warehouse: this.#warehouse, table: tableScan(table, []), client, signal },
      (worker, to) => worker.insertSelect(to, { database, columns, settings }, query, signal),
    );
  }

  async #count(query: Fragment): Promise<number> {
    const { signal } = this.#job;
    const job = { warehouse: this.#warehouse, table: present(query.tables[0]), client, signal };
    const counts = await write(this.#storage, job, (worker) => worker.countMatches(query, signal));
    return present(Object.values(counts)[0]);
  }

  async #preload({ cuboid, parts }: Held, { inputs }: Step): Promise<void> {
    if (sizeOf(parts).bytes < preloadBytesMin) return;
    const cube = this.#cube;
    const read = partsOf(cube, coverOf(factOf(cube).parts, piecesOf(cube, cuboid)).pieces);
    const replaced = { table: { ...cuboid.table, parts: read }, parts: partsOf(cube, inputs) };
    await preload(this.#storage, { ...replaced, signal: this.#job.signal }, parts);
  }
}
