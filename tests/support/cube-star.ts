/** A small snowflake of awkward values, cubes over it, and random queries and changes. */
export const starTables = [
  `CREATE TABLE sales (id UInt32, ts DateTime, day Date, fine DateTime64(3), local DateTime('America/New_York'),
    shop UInt16, item Int32, region LowCardinality(String), note Nullable(String), pack Nullable(Int8), rate Decimal(9, 2),
    qty UInt8, price Nullable(Int32), amount Decimal(12, 2), weight Float64, buyer Int32, guest Nullable(UInt16), tag String)
    ENGINE = MergeTree PARTITION BY id % 2 ORDER BY id`,
  'CREATE TABLE shops (shop UInt16, city String, country UInt8, size UInt8) ENGINE = MergeTree ORDER BY shop',
  'CREATE TABLE countries (code UInt8, name LowCardinality(String)) ENGINE = MergeTree ORDER BY code',
  'CREATE TABLE items (sku Int32, kind String, cost Int16) ENGINE = MergeTree ORDER BY sku',
  "INSERT INTO shops SELECT number, concat('c', toString(number % 4)), number % 3, number % 5 FROM numbers(8)",
  "INSERT INTO countries VALUES (0, 'nil'), (1, 'one'), (2, 'two')",
  "INSERT INTO items SELECT number - 3, concat('k', toString(number % 3)), number * 7 - 20 FROM numbers(5)",
];

/** 2024-03-08, two days before New York's clocks change. */
const start = 1_709_856_000;
const spanSeconds = 40 * 86_400;

export function salesRows(from: number, rows: number) {
  const any = (salt: number, bound: number) => `(cityHash64(number, ${salt}) % ${bound})`;
  // Some rows lie on the very edge of a bucket.
  const time = `${start} + if(${any(1, 3)} = 0, ${any(2, spanSeconds / 3600)} * 3600 - ${any(3, 2)}, ${any(4, spanSeconds)})`;
  return `INSERT INTO sales (id, ts, day, fine, local, shop, item, region, note, pack, rate, qty, price, amount, weight, buyer, guest, tag)
    SELECT number, toDateTime(${time}) AS t, toDate(t) - ${any(5, 400)}, fromUnixTimestamp64Milli(toInt64(t) * 1000 + toInt64(${any(6, 2)}) * 999), t,
    ${any(7, 8)}, ${any(8, 7)} - 3, ['', 'east', 'west'][1 + ${any(9, 3)}], [NULL, 'a', 'b'][1 + ${any(10, 3)}],
    [NULL, -128, 6][1 + ${any(11, 3)}], ${any(12, 3)} * 1.25, ${any(13, 256)}, if(${any(14, 3)} = 0, NULL, ${any(15, 2000)} - 1000),
    ${any(16, 100_000)} / 4, ${any(17, 64)} / 4 - 8, ${any(18, 90)} - 45, nullIf(${any(19, 30)}, 0), toString(${any(20, 40)})
    FROM numbers(${from}, ${rows})`;
}

const measures = `count(), sum(qty), avg(price), min(price), max(price), sum(weight), min(weight), avg(amount), max(tag),
  count(DISTINCT buyer), uniqExact(guest), uniqExact(tag), uniq(buyer), quantileExact(0.5)(qty), sumIf(qty, weight > 0),
  countIf(weight > 0), minIf(qty, weight > 0), sumMap([item], [qty]), argMax(qty, id), sum(qty * price)`;

const snowflake = `sales JOIN shops ON sales.shop = shops.shop JOIN countries ON countries.code = shops.country
  LEFT JOIN items ON items.sku = sales.item`;

export const starCubes = {
  hourly: `CUBOID (hour, region, note, pack, rate, shop) CUBOID (hour, region) CUBOID (region, note) CUBOID ()
    AS SELECT toStartOfHour(ts) AS hour, region, note, pack, rate, shop, ${measures} FROM sales GROUP BY ALL`,
  monthly: `AS SELECT toYYYYMM(day), toDate(local), toStartOfInterval(fine, INTERVAL 6 HOUR), region, ${measures} FROM sales GROUP BY ALL`,
  joined: `DERIVED (size) AS SELECT toDate(ts), item, city, name, kind, size, ${measures}, sum(cost) FROM ${snowflake} GROUP BY ALL`,
  eastern: `AS SELECT qty > 100, pack, ${measures} FROM sales WHERE region = 'east' GROUP BY ALL`,
};

export function starGenerator({ pick, chance, oneOf, some, below }) {
  const moment = () =>
    start +
    oneOf(
      () => below(spanSeconds),
      () => below(spanSeconds / 3600) * 3600 - below(2),
      () => below(40) * 86_400,
    );
  const text = (seconds) => new Date(1000 * seconds).toISOString().slice(0, 19).replace('T', ' ');
  const time = () =>
    oneOf(
      () => `'${text(moment())}'`,
      () => `toDateTime(${moment()})`,
      () => `fromUnixTimestamp64Milli(${1000 * moment() + pick([0, 1, 999])})`,
    );
  const date = () =>
    `'${text(moment() - below(400) * 86_400)
      .slice(0, pick([8, 10]))
      .padEnd(10, '01')}'`;
  const range = (column, value) =>
    oneOf(
      () => `${column} ${pick(['<', '<=', '>', '>='])} ${value()}`,
      () => `${value()} ${pick(['<', '>='])} ${column}`,
      () => `${column} BETWEEN ${[value(), value()].sort().join(' AND ')}`,
    );
  const grain = (column, grains) => () => pick(grains).replace('?', column);
  const ofDays = [
    'toDate(?)',
    'toStartOfMonth(?)',
    'toDayOfWeek(?)',
    'toMonday(?)',
    "dateTrunc('quarter', ?)",
    'toYYYYMMDD(?)',
    'toStartOfDay(?)',
  ];
  const ofHours = [
    ...ofDays,
    'toHour(?)',
    'toStartOfHour(?)',
    'toStartOfInterval(?, INTERVAL 5 HOUR)',
    'toStartOfInterval(toDateTime(?), INTERVAL 21600 second)',
    "toDate(?, 'Europe/Paris')",
    "toHour(?, 'America/New_York')",
    "toDate(?, 'Asia/Kolkata')",
    'intDiv(toUInt32(?), 7200) * 7200',
    'toStartOfInterval(?, INTERVAL 90 MINUTE)',
    'toStartOfInterval(toDateTime64(?, 3), INTERVAL 1 DAY)',
  ];
  const named = (...names) => names.map((name) => () => name);
  const inRegion = () =>
    pick(["region = 'east'", "region != ''", "region IN ('west', '')", "region LIKE '%st'", "region = 'none'"]);

  const subjects = [
    {
      from: named('sales', 'sales AS s', '(SELECT * FROM sales)'),
      keys: [
        ...named('region', 'note', 'pack', 'shop % 3', 'upper(region)', 'rate'),
        grain('ts', ofHours),
        grain('ts', ofHours),
      ],
      filters: [
        inRegion,
        () => range('ts', time),
        () => range('ts', time),
        () => `shop > ${below(8)}`,
        ...named('note IS NULL', "note != 'a' OR pack = 6", 'shop IN (SELECT shop FROM shops WHERE size > 1)'),
      ],
      aggregates: [
        'sum(pack)',
        'avg(pack)',
        'count(note)',
        'uniqExact(note)',
        'max(shop)',
        'sum(rate)',
        'sumIf(price, shop < 3)',
        "sum(if(note = 'a', qty, 0))",
        'countIf(pack > 0)',
        'minIf(price, shop = 9)',
        'sum(CASE WHEN shop = 1 THEN price END)',
        "count(DISTINCT if(note = 'b', buyer, NULL))",
        'sumIf(qty, shop > 2 AND weight > 0)',
        "uniqIf(buyer, region = 'east')",
      ],
    },
    {
      from: named('sales'),
      keys: [
        ...named('region'),
        grain('day', ['toYear(?)', 'toStartOfQuarter(?)', 'toMonth(?)', 'toYYYYMM(?)']),
        grain('local', ofHours),
        grain('fine', ofHours),
      ],
      filters: [
        inRegion,
        () => range('day', date),
        () => range('local', time),
        () => range('fine', time),
        () => `toYear(day) = ${2023 + below(2)}`,
      ],
      aggregates: ['min(toDate(local))', 'uniqExact(toYear(day))'],
    },
    {
      from: named(
        snowflake,
        'shops AS h, sales AS s, countries AS c LEFT JOIN items AS i ON s.item = i.sku WHERE h.shop = s.shop AND h.country = c.code',
        'sales LEFT JOIN items ON item = sku LEFT JOIN shops ON shops.shop = sales.shop LEFT JOIN countries ON code = country',
        "sales JOIN shops USING (shop) JOIN countries ON code = country LEFT JOIN items ON sku = item AND kind != 'k1'",
        'sales JOIN shops USING (shop) JOIN countries ON code = country JOIN items ON sku = item',
        'wide',
      ),
      keys: [...named('city', 'name', 'kind', 'size', 'item', "concat(city, '/', kind)"), grain('ts', ofDays)],
      filters: [
        () => `city = 'c${below(5)}'`,
        () => `size < ${below(5)}`,
        () => range('ts', time),
        ...named("kind = ''", "name IN ('one', 'two')"),
      ],
      aggregates: ['sum(cost)', 'max(city)', 'sum(size)', 'uniqExact(kind)'],
    },
    {
      from: named('sales', 'sales JOIN shops USING (shop)', 'sales LEFT JOIN items ON sku = item'),
      keys: [...named('item'), grain('ts', ofDays)],
      filters: [() => `item >= ${below(6) - 3}`],
      aggregates: ['sum(item)'],
    },
    {
      from: [() => `sales WHERE region = '${pick(['east', 'east', 'west'])}'`],
      keys: named('qty > 100', 'pack'),
      filters: [() => `qty > ${pick([100, 100, 99])}`, () => `pack = ${pick([6, -128])}`],
      aggregates: ['countIf(qty > 100)'],
    },
  ];
  const common = [
    'count()',
    'count(*)',
    'count(qty)',
    'count(price)',
    'sum(qty)',
    'sum(price)',
    'avg(price)',
    'min(price)',
    'max(price)',
    'sum(weight)',
    'min(weight)',
    'sum(qty) / count()',
    'sum(qty * price)',
    'max(tag)',
    'sumIf(qty, weight > 0)',
    'countIf(weight > 0)',
    'count()',
    'sum(qty)',
  ];
  const rare = [
    'sum(amount)',
    'round(avg(amount), 6)',
    'count(DISTINCT buyer)',
    'uniqExact(guest)',
    'uniqExact(tag)',
    'uniq(buyer)',
    'quantileExact(0.9)(qty)',
    'quantilesExact(0.1, 0.5)(qty)',
    'minIf(qty, weight > 0)',
    'sumMap([item], [qty])',
    'argMax(qty, id)',
    'max(qty)',
  ];

  /** Queries of one shape, each with other values. */
  function shape() {
    const subject = pick(subjects);
    const keys = [...new Set(some(0, 2, () => pick(subject.keys)()))];
    const aggregates = some(keys.length > 0 && chance(8) ? 0 : 1, 3, () =>
      pick(pick([common, common, rare, subject.aggregates])),
    );
    const names = keys.map((key, index) => (chance(60) ? `k${index}` : key));
    const columns = [
      ...keys.map((key, index) => (key === names[index] ? key : `${key} AS ${names[index]}`)),
      ...aggregates,
    ];
    const list = names.join(', ');
    const groupBy = pick([
      ...Array(6).fill(`GROUP BY ${list}`),
      'GROUP BY ALL',
      `GROUP BY ROLLUP(${list})`,
      `GROUP BY GROUPING SETS ((${list}), ())`,
      `GROUP BY ${list} WITH TOTALS`,
    ]);
    const having = chance(15) ? `HAVING count() > ${below(30)}` : '';
    const order = chance(50) ? `ORDER BY ALL ${chance(50) ? `LIMIT ${1 + below(9)}` : ''}` : '';
    const wrap = pick([
      ...Array(6).fill((it) => it),
      (it) => `SELECT count() FROM (${it})`,
      (it) => `(${it}) UNION ALL (${it})`,
    ]);
    const [from, filters] = [pick(subject.from), some(0, 2, () => pick(subject.filters))];
    const settings = chance(8) ? 'SETTINGS join_use_nulls = 1' : '';
    const isDistinct = aggregates.length === 0 && chance(50);
    return () => {
      const [source, ...own] = from().split(' WHERE ');
      const where = [...own, ...filters.map((filter) => `(${filter()})`)].join(' AND ');
      const groups = keys.length > 0 && !isDistinct ? `${groupBy} ${having}` : '';
      return `${wrap(`SELECT ${isDistinct ? 'DISTINCT' : ''} ${columns.join(', ')} FROM ${source} ${where && `WHERE ${where}`} ${groups} ${order}`)} ${settings}`;
    };
  }

  let nextId = 10_000;
  const insert = () => {
    nextId += 1000;
    return salesRows(nextId, pick([1, 5, 300]));
  };
  const sync = 'SETTINGS mutations_sync = 2';
  const change = () =>
    oneOf(
      insert,
      insert,
      insert,
      () => `ALTER TABLE sales DELETE WHERE id % 23 = ${below(23)} AND id % 2 = ${below(2)} ${sync}`,
      () => `ALTER TABLE sales UPDATE qty = qty + 1, note = 'a' WHERE id % 17 = ${below(17)} ${sync}`,
      () => `OPTIMIZE TABLE ${pick(['sales', 'sales', 'shops'])} FINAL`,
      () => `INSERT INTO shops VALUES (${below(10)}, 'c${below(5)}', ${below(4)}, ${below(5)})`,
      () => `INSERT INTO items VALUES (${below(8) - 4}, 'k${below(4)}', ${below(9)})`,
      () => `ALTER TABLE shops DELETE WHERE shop = ${below(10)} ${sync}`,
      () => `ALTER TABLE countries UPDATE name = '${pick(['one', 'uno'])}' WHERE code = ${below(3)} ${sync}`,
      () => `ALTER TABLE sales MODIFY COLUMN qty ${pick(['UInt16', 'UInt32'])} ${sync}`,
    );
  return { shape, change };
}

export const starView = `CREATE VIEW wide AS SELECT id, ts, item, qty, price, amount, weight, buyer, guest, tag, city, size, name, kind, cost FROM ${snowflake}`;
