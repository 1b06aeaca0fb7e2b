/** Takes a sample of a cube's joined rows on a read worker. It reads a bounded part of the fact table. */
import { buffer } from 'node:stream/consumers';
import type { Part, Snapshot } from '#catalog';
import { groupBy, present, QueryError, rowsIn } from '#common';
import { type CubeModel, rawRows, type Sample } from '#cube';
import { localDatabase, type Slice, slicesOf, type TableScan, tableScan } from '#parts';
import { columnOf, type Fragment, tableAlias } from '#planner';
import { allOf, call, type Expr, integerLiteral, type Select, stringLiteral } from '#sql';
import type { Storage } from '../context.ts';

const windowsMax = 8;
const windowRowsMin = 600_000;
const windowSlicesMax = 16;
const sampleRows = 16_384;
/** A join can multiply rows. */
const resultRowsMax = 4 * sampleRows;

/** Runs of slices, spread evenly over the table's rows. A small table is one run. */
function runsOf(parts: readonly Part[]): Slice[][] {
  const slices = parts.toSorted((a, b) => a.partitionId.localeCompare(b.partitionId)).flatMap(slicesOf);
  const rows = rowsIn(slices);
  if (rows <= 2 * windowsMax * windowRowsMin && slices.length <= windowsMax * windowSlicesMax) return [slices];
  const runs: Slice[][] = [];
  let end = 0;
  for (const slice of slices) {
    end += slice.rows;
    const run = runs.at(-1);
    const isDue = runs.length < windowsMax && end > ((runs.length + 0.5) * rows) / windowsMax;
    if (isDue) runs.push([slice]);
    else if (run && run.length < windowSlicesMax && rowsIn(run) < windowRowsMin) run.push(slice);
  }
  return runs;
}

/** For a row of the runs, which half of which window it is in. */
function halfFinder(runs: readonly Slice[][]): (part: Part, offset: number) => number {
  const halvesPerRun = 2 * Math.floor(windowsMax / runs.length);
  const placed = runs.flatMap((run, index) =>
    run.map((slice, at) => ({ ...slice, index, before: rowsIn(run.slice(0, at)), runRows: rowsIn(run) })),
  );
  const byPart = groupBy(placed, ({ part }) => part);
  return (part, offset) => {
    const { index, before, start, runRows } = present(byPart.get(part)?.findLast((it) => it.start <= offset));
    return Math.floor(halvesPerRun * (index + (before + offset - start) / runRows));
  };
}

/** Its rows are a part's place in `fact`, a row's place in that part, and a hash of each expression. */
function sampling(model: CubeModel, exprs: readonly Expr[], fact: TableScan, oneIn: number): Fragment {
  const { settings = [], ...rows } = rawRows(model);
  const offset = columnOf(0, '_part_offset');
  const rowHash = call('intHash32', call('plus', offset, columnOf(0, '_part_starting_offset')));
  const isTaken = call('equals', call('modulo', rowHash, integerLiteral(oneIn)), integerLiteral(0));
  const ids = call('array', ...fact.parts.map(({ id }) => stringLiteral(id)));
  const query: Select = {
    kind: 'select',
    columns: [
      call('indexOf', ids, call('toString', columnOf(0, '_part_uuid'))),
      offset,
      // Any value has a text, and in a tuple NULL has one too.
      ...exprs.map((expr) => call('cityHash64', call('toString', call('tuple', expr)))),
    ].map((column) => call('toUInt32', column)),
    ...rows,
    from: { source: { kind: 'table', database: localDatabase(fact), name: fact.name }, alias: tableAlias(0) },
    where: allOf([isTaken, ...model.filter]),
    limit: integerLiteral(resultRowsMax),
  };
  const joined = [...new Set(model.tables.slice(1).map(({ table }) => table))];
  return { query, tables: [fact, ...joined.map((it) => tableScan(it, it.parts))], database: 'default', settings };
}

async function onAnyReader(fragment: Fragment, storage: Storage, snapshot: Snapshot, signal: AbortSignal) {
  const warehouse = [...snapshot.warehouses.values()]
    .filter(({ suspended }) => !suspended)
    .sort((a, b) => Number(b.name === 'default') - Number(a.name === 'default'))
    .map(({ name }) => storage.warehouses.get('read', name))
    .find(({ workers }) => workers.length > 0);
  if (!warehouse) throw new QueryError('ALL_CONNECTION_TRIES_FAILED', "No read worker is up to sample the cube's rows");
  const leave = await warehouse.enter('cube samples', signal);
  return warehouse
    .onWorker({ key: present(fragment.tables[0]).id, signal }, async (worker) => {
      const { body } = await worker.select(fragment, { format: 'RowBinary', useCompiledEngine: false }, signal);
      return body instanceof Uint8Array ? Buffer.from(body) : buffer(body);
    })
    .finally(leave);
}

/** The fact table must have rows. */
export async function sampleOf(
  model: CubeModel,
  exprs: readonly Expr[],
  storage: Storage,
  snapshot: Snapshot,
  signal: AbortSignal,
): Promise<Sample> {
  const [table, ...joined] = model.tables.map((it) => it.table);
  const all = present(table).parts;
  const runs = runsOf(all);
  const byPart = groupBy(runs.flat(), ({ part }) => part);
  const parts = all.filter((part) => byPart.has(part));
  const slices = Object.fromEntries([...byPart].map(([{ id }, own]) => [id, own.map(({ index }) => index)]));
  const [rows, factRows] = [rowsIn(runs.flat()), rowsIn(all.flatMap(slicesOf))];
  const fact: TableScan = {
    ...tableScan(present(table), parts),
    ...(rows < factRows && { slices }),
    ...(rows < factRows && joined.includes(present(table)) && { isShare: true }),
  };
  const oneIn = Math.ceil(rows / sampleRows);
  const fragment = sampling(model, exprs, fact, oneIn);
  const tables = [...new Map(fragment.tables.map((scan) => [localDatabase(scan), scan])).values()];
  const bytes = await onAnyReader({ ...fragment, tables }, storage, snapshot, signal);

  const rowBytes = 4 * (2 + exprs.length);
  const column = (at: number) =>
    Int32Array.from({ length: bytes.length / rowBytes }, (_, row) => bytes.readInt32LE(row * rowBytes + 4 * at));
  const [halfOf, offsets] = [halfFinder(runs), column(1)];
  return {
    columns: exprs.map((_, at) => column(2 + at)),
    halves: Uint8Array.from(column(0), (place, row) => halfOf(present(parts[place - 1]), present(offsets[row]))),
    rate: 1 / oneIn,
    coverage: rows / factRows,
  };
}
