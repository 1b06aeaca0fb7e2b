import { mkdir, rm } from 'node:fs/promises';
import { availableParallelism, cpus } from 'node:os';
import { join, resolve } from 'node:path';
import { Session } from 'chdb';
import { Argument, Option, program } from 'commander';
import { benchBulk, benchBulkMemory } from './bulk.ts';
import { benchCatalog } from './catalog.ts';
import { benchChanges } from './changes.ts';
import { benchCold } from './cold.ts';
import { benchDashboards, type DashboardOptions, sections } from './dashboards/index.ts';
import { benchDoors } from './doors.ts';
import { realRows, writeFlights } from './flights.ts';
import { benchInserts } from './inserts.ts';
import { benchLargeInsert, benchLoads } from './loads.ts';
import { figure } from './measure.ts';
import { benchScaling } from './scaling.ts';
import { benchScans } from './scans.ts';
import { benchSsb } from './ssb/index.ts';
import { openClickHouse, openDuckDb, startCubehouse } from './systems.ts';
import { benchWorkloads, type WorkloadOptions, workloadNames } from './workloads/index.ts';

const engineParts = ['memory', 'loads', 'scans', 'changes', 'cold', 'scaling', 'catalog'];
const ownParts = [...engineParts, 'doors', 'inserts', 'bulk', 'bulk-memory', 'dashboards', 'ssb'];
/** Some workloads need files from outside, so they run only when asked for. */
const allParts = [...ownParts, 'workloads'];
const allSections = Object.keys(sections);
program
  .name('npm run bench --')
  .addArgument(new Argument('[parts...]', 'what to measure').choices(allParts))
  .addOption(new Option('--parts <names...>', 'the same').choices(allParts).default(ownParts))
  .option('--copies <n>', 'times that the 3,000,000 real flights are repeated', Number, 5)
  .option('--only <pattern>', 'the queries to time', '')
  .option('--seconds <n>', 'dashboards: the length of each timed run', Number, 5)
  .addOption(new Option('--sections <names...>', 'dashboards: which to run').choices(allSections).default(allSections))
  .option('--scale <n>', 'ssb, workloads: the scale of the Star Schema Benchmark, of 6,000,000 rows each', Number, 5)
  .option('--home <dir>', 'where generated and loaded data is kept between runs', '.bench')
  .addOption(
    new Option('--workloads <names...>', 'workloads: which to run').choices(workloadNames).default(workloadNames),
  )
  .option('--clickbench <dir>', "workloads: a copy of ClickHouse/ClickBench, for its queries and TPC-H's")
  .option('--sample <file>', "workloads: real rows of ClickBench's table as Parquet, to generate more from")
  .option('--hits <n>', "workloads: the rows in ClickBench's table", Number, 10_000_000)
  .option('--tpch-scale <n>', 'workloads: the scale of TPC-H', Number, 1)
  .option('--no-growth', 'workloads: leave out the runs on a tenth of the rows')
  .option('--no-engine', 'workloads: run every query on the kernel')
  .option('--chart <file>', 'workloads: write the speed-ups as SVG')
  .parse();
const { copies, only, ...options } = program.opts<
  { copies: number; parts: string[]; only: string } & DashboardOptions & WorkloadOptions
>();
const parts = program.args.length > 0 ? program.args : options.parts;

process.env.AWS_EC2_METADATA_DISABLED = 'true';
const home = resolve(options.home);
const scratch = join(home, 'run');
await rm(scratch, { recursive: true, force: true });
await mkdir(scratch, { recursive: true });

const session = new Session(join(scratch, 'clickhouse'));
const clickhouse = openClickHouse(session);

async function benchEngines(): Promise<void> {
  const files = await writeFlights(session, home, copies);
  const duckdb = await openDuckDb(scratch, files.parquet);
  const cubehouse = await startCubehouse(join(scratch, 'cubehouse'));
  const systems = [cubehouse, clickhouse, duckdb];
  try {
    console.log(
      `${(copies * realRows).toLocaleString('en-US')} flights on ${availableParallelism()} cores of ${cpus()[0]?.model}.`,
    );
    console.log(`Cubehouse was ready in ${figure(cubehouse.readyMs)} ms.`);
    if (parts.includes('memory')) await benchLargeInsert(cubehouse, files, copies * realRows);
    if (parts.includes('loads')) await benchLoads(systems, files);
    if (parts.includes('scans') || parts.includes('changes')) {
      for (const system of systems) {
        await system.create('flights');
        await system.load('flights', files.parquet, 'Parquet');
        await system.settle();
      }
    }
    if (parts.includes('scans')) await benchScans(cubehouse, clickhouse, duckdb, new RegExp(only));
    if (parts.includes('changes')) await benchChanges(cubehouse, clickhouse, new RegExp(only));
    if (parts.includes('cold')) await benchCold(session, files, join(scratch, 'cold'));
    if (parts.includes('scaling')) await benchScaling(files, scratch, new RegExp(only));
    if (parts.includes('catalog')) await benchCatalog(scratch);
  } finally {
    await cubehouse.close();
    await duckdb.close();
  }
}

try {
  if (parts.some((part) => engineParts.includes(part))) await benchEngines();
  if (parts.includes('doors'))
    await benchDoors(session, await writeFlights(session, home, 1), scratch, new RegExp(only));
  if (parts.includes('inserts')) await benchInserts(session, scratch);
  if (parts.includes('bulk')) await benchBulk(session, scratch, new RegExp(only));
  if (parts.includes('bulk-memory')) await benchBulkMemory(session, scratch, new RegExp(only));
  if (parts.includes('dashboards')) await benchDashboards(await writeFlights(session, home, copies), scratch, options);
  if (parts.includes('ssb')) await benchSsb(session, { home, scratch, scale: options.scale, only: new RegExp(only) });
  if (parts.includes('workloads'))
    await benchWorkloads(session, scratch, new RegExp(only), {
      ...options,
      home,
      sample: options.sample && resolve(options.sample),
    });
} finally {
  await clickhouse.close();
  await rm(scratch, { recursive: true, force: true });
}
