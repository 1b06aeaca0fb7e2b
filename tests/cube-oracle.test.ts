import { afterAll, beforeAll, expect, test } from 'vitest';
import { salesRows, starCubes, starGenerator, starTables, starView } from './support/cube-star.ts';
import { firstDifference, openOracle } from './support/oracle.ts';
import { randomOf, rounds, seed } from './support/random.ts';
import { startWarehouse } from './support/warehouse.ts';

const format = 'TSVWithNamesAndTypes';
const random = randomOf(seed);
const generator = starGenerator(random);
let warehouse;
let oracle;

const syncCubes = () => Promise.all(Object.keys(starCubes).map((name) => warehouse.query(`SYSTEM SYNC CUBE ${name}`)));

async function ask(sql: string) {
  const { status, text, route, headers } = await warehouse.request(sql, {
    default_format: format,
    use_result_cache: '0',
  });
  return {
    sql,
    text: status === 200 ? text : undefined,
    error: text,
    route,
    version: Number(headers.get('x-cubehouse-version')),
  };
}

/** Rows have an order only under the ORDER BY of the whole query. */
const comparable = (sql: string, text: string) =>
  /^SELECT.*ORDER BY[^)]*$/s.test(sql) ? text : text.split('\n').sort().join('\n');

async function expectAgreement({ sql, text, error, route }) {
  const expected = await oracle.query(sql, format).then(String, () => undefined);
  const difference =
    text === undefined || expected === undefined
      ? text === expected
        ? undefined
        : error
      : firstDifference(comparable(sql, text), comparable(sql, expected));
  expect.soft(difference, `seed ${seed}, ${route}: ${sql}`).toBeUndefined();
}

const shareOfCubes = (answers) => answers.filter(({ route }) => route === 'cube').length / answers.length;

beforeAll(async () => {
  warehouse = await startWarehouse({ args: ['--merges', '1'] });
  oracle = openOracle();
  for (const sql of [...starTables, starView, salesRows(0, 1500), salesRows(2000, 3), salesRows(3000, 1500)])
    await Promise.all([warehouse.query(sql), oracle.query(sql)]);
  for (const [name, definition] of Object.entries(starCubes))
    await warehouse.query(`CREATE CUBE ${name} ${definition}`);
  await syncCubes();
});

afterAll(async () => {
  oracle.close();
  await warehouse.stop();
});

test('cubes agree with plain ClickHouse on random queries, and on each again with other values', async () => {
  const answers = [];
  for (let round = 0; round < rounds(80); round++) {
    const next = generator.shape();
    for (const sql of new Set([next(), next(), next()])) {
      answers.push(await ask(sql));
      await expectAgreement(answers.at(-1));
    }
  }
  expect(shareOfCubes(answers)).toBeGreaterThan(0.55);
}, 600_000);

test('each answer is that of its snapshot, while rows, joined tables and cubes change', async () => {
  const shapes = Array.from({ length: 20 }, generator.shape);
  const answers = [];
  for (let round = 0; round < rounds(12); round++) {
    const change = generator.change();
    const asking = async (count: number) => {
      const own = [];
      for (const sql of Array.from({ length: count }, () => random.pick(shapes)())) own.push(await ask(sql));
      return own;
    };
    const building = random.chance(50) ? syncCubes().catch(() => undefined) : undefined;
    const [during, changed] = await Promise.all([asking(4), warehouse.request(change)]);
    expect(changed.text).toBe('');
    const after = await asking(4);
    await building;
    if (random.chance(60)) await syncCubes();
    after.push(...(await asking(4)));

    const version = Number(changed.headers.get('x-cubehouse-version'));
    const isBefore = (answer) => answer.version < version;
    for (const answer of during.filter(isBefore)) await expectAgreement(answer);
    await oracle.query(change);
    for (const answer of [...during.filter((it) => !isBefore(it)), ...after]) await expectAgreement(answer);
    answers.push(...during, ...after);
  }
  expect(shareOfCubes(answers)).toBeGreaterThan(0.25);
}, 600_000);
