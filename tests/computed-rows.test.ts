/** A table with computed rows answers as one that stores them all, on the engine and on the kernel. */
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { CompiledEngine } from '#engine';
import { localName } from '#parts';
import { parseStatement } from '#sql';
import { openRig } from '../libs/parts/testing/rig.ts';
import { LocalReadWorker } from '../services/read-worker/index.ts';
import { randomOf, rounds, seed } from './support/random.ts';

let rig;
let engine;
let worker;
let fact;
let names;
let summary;

const factRows = (tag: number, rows: number) => `SELECT ${tag}, number % ${3 + tag}, toString(number % 7 + ${tag}),
  if(number % 5 = 0, NULL, number * ${tag} - 40) FROM numbers(${rows})`;
const sizes = [50, 1, 900, 7, 3000, 20, 5, 64];
const summarize = (from: string, joined: string, where = '1') => `SELECT f.k, n.name, f.s, [f.k], count(), sum(f.v),
  uniqExactState(f.v), groupBitmapState(f.k), toDateTime(f.k * 9000, 'Asia/Tokyo') FROM ${from} AS f LEFT JOIN ${joined} AS n ON f.k = n.k
  WHERE f.tag != 3 AND ${where} GROUP BY f.k, n.name, f.s SETTINGS join_use_nulls = 1`;
/** What each of these parts gives alone. */
const plainRows = (tags: number[]) =>
  tags.map((tag) => `(${summarize(fact.plain, names.plain, `f.tag = ${tag}`)})`).join(' UNION ALL ');

beforeAll(async () => {
  rig = await openRig();
  const { mounts } = await rig.openWorker();
  engine = new CompiledEngine({ kernel: rig.kernel, mounts, threads: 1, memoryBytesMax: 2 << 20 });
  worker = new LocalReadWorker(rig.kernel, mounts, engine);
  fact = await rig.createTable(
    '(tag UInt8, k UInt16, s LowCardinality(String), v Nullable(Int64)) ENGINE = MergeTree ORDER BY k',
    sizes.map((rows, tag) => factRows(tag, rows)),
  );
  names = await rig.createTable('(k UInt16, name String) ENGINE = MergeTree ORDER BY k', [
    "SELECT number, concat('n\\xff', toString(number % 4)) FROM numbers(6)",
  ]);
  summary = await rig.createTable(
    `(k UInt16, name Nullable(String), s LowCardinality(String), ks Array(UInt16), n UInt64, total Nullable(Int64),
      u AggregateFunction(uniqExact, Nullable(Int64)), b AggregateFunction(groupBitmap, UInt16),
      at DateTime('Asia/Tokyo'))
     ENGINE = MergeTree ORDER BY k SETTINGS min_bytes_for_wide_part = 0`,
    [0, 1].map((tag) => `SELECT * FROM ${plainRows([tag])}`),
  );
});
afterAll(async () => {
  await engine.close();
  await rig.close();
});

const queryOf = (sql: string) => parseStatement(sql).query;

function scanOf(
  stored: number[],
  computed: number[],
  key = 'summary',
  sql = summarize(localName(fact), localName(names)),
) {
  const tables = [{ ...fact, parts: computed.map((tag) => fact.parts[tag]) }, names];
  return { ...summary, parts: stored.map((tag) => summary.parts[tag]), computed: { key, query: queryOf(sql), tables } };
}

const fragmentOf = (scan, sql: string) => ({
  query: queryOf(sql.replaceAll('@', localName(scan))),
  tables: [scan],
  database: 'default',
  settings: [],
});

async function textOf({ route, body }) {
  const chunks = [];
  for await (const chunk of body instanceof Uint8Array ? [body] : body) chunks.push(chunk);
  return { route, text: Buffer.concat(chunks).toString('latin1') };
}

const { signal } = new AbortController();
const select = async (scan, sql: string, useCompiledEngine = true) =>
  textOf(await worker.select(fragmentOf(scan, sql), { format: 'TSV', useCompiledEngine }, signal));

const onEngine = [
  'SELECT count() FROM @',
  'SELECT name, sum(n), sum(total), count() FROM @ GROUP BY name ORDER BY name',
  "SELECT s, max(total) FROM @ AS c WHERE c.k > 1 AND name LIKE '%1' GROUP BY s ORDER BY s",
  'SELECT concat(s, name, toString(at)) AS x, sum(n % (k + 1)) FROM @ GROUP BY x ORDER BY x',
  'SELECT k, sum(finalizeAggregation(u)), sum(n) FROM @ WHERE NOT has(ks, 2) GROUP BY k ORDER BY k',
  'SELECT k, s, n FROM @ ORDER BY n DESC, k, s LIMIT 5',
];
const onKernel = [
  'SELECT k, uniqExactMerge(u), groupBitmapMerge(b) FROM @ WHERE k != 1 GROUP BY k ORDER BY k',
  'SELECT t.ks, t.n FROM @ WHERE k IN (SELECT max(k) FROM @ AS other) ORDER BY ALL',
];

test('any mix of stored and computed parts gives the rows of them all', { timeout: rounds(60_000) }, async () => {
  const random = randomOf(seed);
  for (let round = 0; round < rounds(10); round++) {
    const stored = [0, 1].filter(() => random.chance(60));
    const computed = [2, 3, 4, 5, 6, 7].filter((tag) => tag === 2 + (round % 6) || random.chance(40));
    const scan = scanOf(stored, computed, `summary ${random.below(4)}`);
    const all = `(SELECT * FROM (${plainRows([...stored, ...computed])}) AS r (k, name, s, ks, n, total, u, b, at))`;
    const check = async (sql: string) => {
      const plain = sql.replaceAll('@ AS', `${all} AS`).replace('@', `${all} AS t`);
      const text = Buffer.from((await (await rig.kernel.process()).run(plain)).bytes).toString('latin1');
      const route = onEngine.includes(sql) ? 'compiled' : 'kernel';
      for (let again = 0; again < 3; again++) expect(await select(scan, sql), sql).toEqual({ route, text });
      expect(await select(scan, sql, false), sql).toEqual({ route: 'kernel', text });
    };
    await Promise.all([random.pick(onEngine), onEngine[round % 6], random.pick(onKernel)].map(check));
  }
});

test('new parts cost one statement for all waiting queries, and then none', async () => {
  const queries = onEngine.slice(0, 2);
  for (const sql of queries) await select(scanOf([0], [2, 4, 5], 'earlier'), sql);
  const run = vi.spyOn(await rig.kernel.process(), 'run');
  const ask = () => Promise.all([...queries, ...queries].map((sql) => select(scanOf([0], [2, 4, 5], 'new'), sql)));
  expect(await ask()).toEqual(await ask());
  expect(run).toHaveBeenCalledTimes(1);
  run.mockRestore();
});

test('a new stored part loads all its columns in one statement', async () => {
  const table = rig.anew(summary);
  await select({ ...table, parts: table.parts.slice(0, 1) }, onEngine[1]);
  const run = vi.spyOn(await rig.kernel.process(), 'run');
  expect((await select(table, onEngine[1])).route).toBe('compiled');
  expect(run.mock.calls.filter(([sql]) => sql.startsWith('SELECT'))).toHaveLength(1);
  run.mockRestore();
});

test('a query that cannot be grouped by part runs for each part alone', async () => {
  const sql = summarize(localName(fact), localName(names)).replace('SETTINGS', 'ORDER BY 1, 3 LIMIT 2 SETTINGS');
  for (const useEngine of [true, false]) {
    expect((await select(scanOf([], [2, 4, 5], 'limited', sql), onEngine[0], useEngine)).text).toBe('6\n');
  }
});

test('EXPLAIN and DESCRIBE see the rows, and a failure to compute them is an error', async () => {
  const scan = scanOf([0], [2]);
  const request = { mode: 'PLAN', options: [], useCompiledEngine: true };
  expect((await worker.explain(fragmentOf(scan, onKernel[0]), request, signal)).join()).toContain('ReadFromFile');
  const described = await textOf(await worker.describe(fragmentOf(scan, 'SELECT * FROM @'), 'TSV', signal));
  expect(described.text.match(/^\w+/gm)).toEqual(summary.schema.columns.map(({ name }) => name));
  const failing = summarize(localName(fact), localName(names), "NOT throwIf(f.k = 1, 'bad row')");
  await expect(select(scanOf([0], [2], 'failing', failing), onEngine[0])).rejects.toThrow('bad row');
});
