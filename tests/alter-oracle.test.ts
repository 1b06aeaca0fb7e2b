/** Random inserts, ALTERs and merges must leave a table as they leave plain ClickHouse's, on every route. */
import { afterAll, beforeAll, expect, test } from 'vitest';
import { firstDifference, openOracle } from './support/oracle.ts';
import { randomOf, rounds, seed } from './support/random.ts';
import { startWarehouse, type Warehouse } from './support/warehouse.ts';

let house: Warehouse;
const oracle = openOracle();
beforeAll(async () => {
  house = await startWarehouse();
  await oracle.query('SET mutations_sync = 2');
});
afterAll(async () => {
  oracle.close();
  await house.stop();
});

/** Each type's value as a function of `n`, and the types that every such value converts to. */
const types = {
  UInt8: { value: 'n % 200', next: ['UInt32', 'Int64', 'Nullable(UInt8)', 'String'] },
  UInt32: { value: 'n % 70000', next: ['Int64', 'String', 'UInt8'] },
  Int64: { value: 'n - 5', next: ['String', 'Nullable(Int64)'] },
  'Nullable(UInt8)': { value: 'nullIf(n % 5, 0)', next: ['Nullable(Int64)'] },
  'Nullable(Int64)': { value: 'nullIf(n % 3, 0)', next: [] },
  String: { value: "if(n % 50 = 0, hex(sipHash128(n)), '')", next: ['LowCardinality(String)', 'Nullable(String)'] },
  'Nullable(String)': { value: 'nullIf(hex(cityHash64(n)), hex(cityHash64(7)))', next: [] },
  'LowCardinality(String)': { value: 'toString(n % 9)', next: ['String'] },
  'Array(UInt8)': { value: 'range(n % 3)', next: ['Array(String)'] },
  'Array(String)': { value: '[toString(n)]', next: [] },
  'Tuple(a UInt8, b String)': { value: "(n % 2, 'x')", next: [] },
};
const names = ['a', 'b', 'c', '`d e`', '`é`', `${'long'.repeat(40)}`];

function* steps(random, rows: number) {
  const columns = new Map([
    ['a', 'UInt8'],
    ['b', 'String'],
    ['c', 'Nullable(String)'],
  ]);
  let inserted = 0;
  const insert = () => {
    const values = [...columns.values()].map((type) => `, ${types[type].value}`).join('');
    inserted += rows;
    return `INSERT INTO t (k, p, ${[...columns.keys()]}) SELECT n, n % 2 ${values} FROM (SELECT number + ${inserted} AS n FROM numbers(${rows}))`;
  };
  yield insert();
  for (let step = 0; step < 12; step++) {
    const [name, type] = random.pick([...columns]);
    const free = random.pick(names.filter((it) => !columns.has(it)));
    const kind = random.pick([
      'insert',
      'insert',
      'add',
      'add',
      'drop',
      'rename',
      'rename',
      'modify',
      'modify',
      'update',
      'delete',
      'other',
    ]);
    if (kind === 'add' && free) {
      const added = random.pick(Object.keys(types));
      columns.set(free, added);
      // ClickHouse converts a default anew when its column's type changes, so it stores the values first.

      const origin = random.pick([
        types[added].value.replace(/\bn\b/g, 'k'),
        types[added].value.replace(/\bn\b/g, '4'),
      ]);
      yield {
        both: `ALTER TABLE t ADD COLUMN ${free} ${added} DEFAULT ${origin}`,
        theirs: `ALTER TABLE t MATERIALIZE COLUMN ${free}`,
      };
      // A part that lacks no column is patched, and not written again whole.
      if (random.chance(60)) yield 'OPTIMIZE TABLE t FINAL';
    } else if (kind === 'drop' && columns.size > 1) {
      columns.delete(name);
      yield `ALTER TABLE t DROP COLUMN ${name}`;
    } else if (kind === 'rename' && free) {
      columns.delete(name);
      columns.set(free, type);
      yield `ALTER TABLE t RENAME COLUMN ${name} TO ${free}`;
    } else if (kind === 'modify' && types[type].next.length > 0) {
      columns.set(name, random.pick(types[type].next));
      yield `ALTER TABLE t MODIFY COLUMN ${name} ${columns.get(name)}`;
    } else if (kind === 'update') {
      yield `ALTER TABLE t UPDATE ${name} = ${types[type].value.replace(/\bn\b/g, '(k + 1)')} WHERE k % 4 = 1`;
    } else if (kind === 'delete') {
      yield `ALTER TABLE t DELETE WHERE ${random.pick(['k % 7 = 3', `k < ${rows + 3}`, `${name} IS NULL AND p = 1`])}`;
    } else if (kind === 'other') {
      yield random.pick(['OPTIMIZE TABLE t FINAL', 'ALTER TABLE t DROP PARTITION 0']);
    } else yield insert();
    const [probed] = random.pick([...columns]);
    yield { check: `SELECT count(), countIf(isNull(${probed})), sum(cityHash64(toString(${probed}))) FROM t` };
    yield { check: `SELECT ${probed} AS v, count() FROM t WHERE k % 64 < 2 GROUP BY v ORDER BY v LIMIT 5` };
    yield { check: 'SELECT count() FROM t WHERE NOT ignore(1)' };
  }
  yield { check: 'SELECT * FROM t ORDER BY cityHash64(k) LIMIT 100' };
}

async function compare(sql: string, history: string[]) {
  const expected = (await oracle.query(sql)).toString();
  for (const use_compiled_engine of [0, 1]) {
    const { text } = await house.request(sql, { use_compiled_engine });
    expect(firstDifference(text, expected), `seed ${seed}:\n${[...history, sql].join(';\n')}`).toBeUndefined();
  }
}

async function onBoth(sql: string, history: string[]) {
  history.push(sql);
  await oracle.query(sql);
  await house.query(sql).catch((error) => expect.fail(`${error.message}\nseed ${seed}:\n${history.join(';\n')}`));
}

// Parts of over a megabyte are fetched by column.
test.each([
  ['compact', 20, ''],
  ['wide', 20, 'SETTINGS min_bytes_for_wide_part = 0'],
  ['large', 120_000, 'SETTINGS min_bytes_for_wide_part = 0'],
])('changes of schema and rows, in %s parts', { timeout: rounds(120_000) }, async (kind, rows, settings) => {
  const random = randomOf(seed + kind.length);
  for (let round = 0; round < rounds(kind === 'large' ? 1 : 3); round++) {
    const history = [];
    await onBoth('DROP TABLE IF EXISTS t', history);
    await onBoth(
      `CREATE TABLE t (k UInt64, p UInt8, a UInt8, b String, c Nullable(String)) ENGINE = MergeTree PARTITION BY p ORDER BY k ${settings}`,
      history,
    );
    for (const step of steps(random, rows)) {
      if (step.check) await compare(step.check, history);
      else await onBoth(step.both ?? step, history);
      if (step.theirs) await oracle.query(step.theirs);
    }
  }
});

const engines = {
  ReplacingMergeTree: 'k, v, w',
  'ReplacingMergeTree(w)': 'k, v, w',
  'ReplacingMergeTree(w, gone)': 'k, v, w',
  'SummingMergeTree(v)': 'k, v, w',
  AggregatingMergeTree: 'k, total, w',
  'CollapsingMergeTree(sign)': 'k, v, sign',
  'VersionedCollapsingMergeTree(sign, w)': 'k, v, w, sign',
};

test.each(Object.entries(engines))(
  'FINAL on %s, whatever order the parts were first read in',
  { timeout: rounds(120_000) },
  async (engine, shown) => {
    const random = randomOf(seed + engine.length);
    for (let round = 0; round < rounds(1); round++) {
      const history = [];
      await onBoth('DROP TABLE IF EXISTS t', history);
      await onBoth(
        `CREATE TABLE t (k UInt8, step UInt8, v Int32, w UInt8, gone UInt8, sign Int8, total SimpleAggregateFunction(sum, Int64))
       ENGINE = ${engine} PARTITION BY k % 2 ORDER BY k SETTINGS max_bytes_to_merge_at_max_space_in_pool = 0, allow_dimensions_outside_sorting_key = 1`,
        history,
      );
      for (let step = 0; step < 8; step++) {
        const row = () =>
          `(${random.below(6)}, ${step}, ${random.below(9) - 3}, ${random.below(3)}, ${Number(random.below(5) === 0)}, ${random.pick([1, 1, -1])}, ${step})`;
        await onBoth(`INSERT INTO t VALUES ${Array.from({ length: 4 }, row)}`, history);
        if (step === 4)
          await onBoth(
            random.pick([
              'ALTER TABLE t UPDATE v = v + 1 WHERE step = 0',
              'ALTER TABLE t DELETE WHERE step = 1 AND k < 3',
            ]),
            history,
          );
        if (step === 6) await onBoth('OPTIMIZE TABLE t PARTITION 1 FINAL', history);
        if (step % 3 < 2) continue;
        // The latest parts are attached first.
        await compare(`SELECT ${shown} FROM t WHERE step = ${step} ORDER BY ALL`, history);
        await compare(
          `SELECT ${shown} FROM t FINAL WHERE ${random.pick(['k < 2', 'k = 5', 'step < 2', 'v > 0'])} ORDER BY ALL`,
          history,
        );
        await compare(`SELECT ${shown} FROM t FINAL ORDER BY ALL`, history);
      }
      await compare('SELECT count(), max(step) FROM t SETTINGS final = 1', history);
    }
  },
);
