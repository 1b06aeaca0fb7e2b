import { execFileSync } from 'node:child_process';
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { Readable } from 'node:stream';
import type { Files } from './flights.ts';
import { checkAnswer, figure, median, peakMegabytes, printTable, timed } from './measure.ts';
import type { Cubehouse, System } from './systems.ts';

const runs = 3;
const largeInsertBytes = 2e9;

const digest = (table: string) => ({
  name: 'digest',
  sql: `SELECT count(*), sum(delay), sum(distance), count(DISTINCT origin) FROM ${table}`,
});

/** The first system's time is compared with the second's. */
export async function benchLoads(systems: readonly System[], files: Files): Promise<void> {
  const rows: string[][] = [];
  for (const [format, path] of [
    ['CSV', files.csv],
    ['Parquet', files.parquet],
  ] as const) {
    const times = systems.map((): number[] => []);
    let expected: string | undefined;
    for (let run = 0; run < runs; run++) {
      for (const [index, system] of systems.entries()) {
        await system.create('loaded');
        // Otherwise each would be timed while the disk takes what the one before it wrote.
        execFileSync('sync');
        times[index]?.push((await timed(() => system.load('loaded', path, format))).ms);
        const answer = await system.query(digest('loaded'));
        expected ??= answer;
        checkAnswer(`${system.name}, after loading ${format},`, answer, expected);
      }
    }
    const [ours = 0, theirs = 0, ...others] = times.map(median);
    const megabytes = Math.round((await stat(path)).size / 1e6);
    rows.push([
      `${format}, ${megabytes} MB`,
      ...[ours, theirs, ...others].map(figure),
      `${(ours / theirs).toFixed(2)}x`,
    ]);
  }
  printTable(['load, ms', ...systems.map(({ name }) => name), 'time v ClickHouse'], rows);
}

/** Streams the CSV file repeatedly, as one insert, into a server that has done nothing else. */
export async function benchLargeInsert(cubehouse: Cubehouse, files: Files, rowsInFile: number): Promise<void> {
  const { size } = await stat(files.csv);
  const copies = Math.ceil(largeInsertBytes / size);
  async function* repeated() {
    for (let copy = 0; copy < copies; copy++) yield* createReadStream(files.csv, { highWaterMark: 1 << 20 });
  }
  await cubehouse.create('large');
  const peak = await peakMegabytes(cubehouse.pid, () =>
    cubehouse.send('INSERT INTO large FORMAT CSV', Readable.from(repeated())),
  );
  checkAnswer('The large insert', await cubehouse.send('SELECT count() FROM large'), `${copies * rowsInFile}\n`);
  console.log(
    `One insert of ${((copies * size) / 1e9).toFixed(1)} GB: at most ${peak} MB resident, server and kernel together.`,
  );
}
