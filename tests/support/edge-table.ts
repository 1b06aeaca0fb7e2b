/** A table of awkward values, and random queries over it that the compiled engine must take. */

const hash = (salt: number) => `cityHash64(number, ${salt})`;
const among = (salt: number, values: string) => `[${values}][1 + ${hash(salt)} % length([${values}])]`;
const sometimesNull = (salt: number, value: string) => `if(${hash(salt)} % 100 < nulls, NULL, ${value})`;
const upTo = (salt: number, bound: string) => `toInt64(${hash(salt)} % (${bound}))`;

const strings = String.raw`'', 'a', 'A', 'ab', 'b c', 'é', '😀', '\xff\xfe', 'tab\t', 'it''s', '"q"', 'a/b\\', '\x1f', '\xe2\x80\xa8', '7'`;

/** Each value may use `spread`, which widens its range, and `nulls`, a percentage. */
const columns = {
  id: ['UInt32', 'number'],
  flag: ['Bool', `${hash(1)} % 3 = 0`],
  tiny: ['Int8', `${upTo(2, 'least(spread, 256)')} - intDiv(least(spread, 256), 2)`],
  byte: ['UInt8', upTo(3, 'least(spread, 256)')],
  small: ['Int16', `${upTo(4, 'least(spread, 65536)')} - intDiv(least(spread, 65536), 2)`],
  word: ['UInt16', `65535 - ${upTo(5, 'least(spread, 65536)')}`],
  medium: ['Int32', `if(spread > 1000, toInt32(${hash(6)}), ${upTo(6, 'spread')} - 3)`],
  large: ['UInt32', `if(spread > 1000, toUInt32(${hash(7)}), ${upTo(7, 'spread')})`],
  huge: [
    'Int64',
    `if(spread > 1000, ${among(8, '-9223372036854775808, 9223372036854775807, -9007199254740993, 9007199254740993, -1, 5')}, ${upTo(8, 'spread')})`,
  ],
  vast: [
    'UInt64',
    `if(spread > 1000, ${among(9, '18446744073709551615, 18446744073709551614, 9223372036854775808, 0, 5')}, toUInt64(${upTo(9, 'spread')}))`,
  ],
  count64: ['Int64', `${upTo(10, 'spread')} - 2`],
  maybe: ['Nullable(Int16)', sometimesNull(11, `${upTo(12, 'least(spread, 300)')} - 5`)],
  maybeVast: ['Nullable(UInt64)', sometimesNull(13, among(14, '0, 1, 18446744073709551615'))],
  eighths: ['Float64', `(${upTo(15, 'least(spread, 4000)')} - 9) / 8`],
  single: ['Float32', `(${upTo(16, '200')} - 50) / 4`],
  wild: ['Nullable(Float64)', sometimesNull(17, among(18, 'nan, inf, -inf, 0., 1.5, -2.25, 1024.'))],
  name: ['String', among(19, strings)],
  city: ['LowCardinality(String)', `concat('c', toString(${upTo(20, 'least(spread, 700)')}))`],
  note: ['LowCardinality(Nullable(String))', sometimesNull(21, among(22, strings))],
  day: ['Date', `toDate('2024-02-20') + ${upTo(23, 'least(spread, 500)')}`],
  old: ['Nullable(Date32)', sometimesNull(24, `toDate32('1969-12-25') + ${upTo(25, '20')}`)],
  moment: ['DateTime', `toDateTime('2024-03-01 00:00:00', 'UTC') + number * 20`],
  local: ["DateTime('America/New_York')", `toDateTime('2024-03-09 12:00:00', 'UTC') + ${upTo(26, '100')} * 1800`],
  precise: ['DateTime64(3)', `toDateTime64('2024-03-01 00:00:00', 3, 'UTC') + ${upTo(27, '50')} / 4`],
  kind: ["Enum8('z' = -1, 'y' = 0, 'x' = 5)", among(28, "'x', 'y', 'z'")],
  price: ['Decimal(9, 2)', `${upTo(29, '40')} / 4`],
};

export const edgeColumns = Object.entries(columns)
  .map(([name, [type]]) => `${name} ${type}`)
  .join(', ');

/** Rows `from` to `from + rows`. */
export function edgeRows({ from, rows, spread, nulls }) {
  const values = Object.values(columns).map(([, value]) => value);
  return `WITH ${spread} AS spread, ${nulls} AS nulls SELECT ${values.join(', ')} FROM numbers(${from}, ${rows})`;
}

export function queryGenerator(random) {
  const { pick, oneOf, chance, some, below } = random;
  const comparison = () => pick(['=', '!=', '<', '<=', '>', '>=']);
  const text = () => pick(["''", "'a'", "'ab'", "'é'", "'c1'", "'c300'", "'absent'", String.raw`'\xff\xfe'`]);
  const whole = () =>
    String(pick([0, 1, 2, 3, 7, -1, -5, 100, 127, 128, 255, 256, -129, 32_767, 65_530, 70_000, 4_294_967_295]));

  /** Stays within 2^53, so it can meet a float. */
  const modest = (depth: number): string => {
    const column = () => pick(['tiny', 'byte', 'small', 'word', 'maybe', 'count64', 'id']);
    if (depth <= 0) return column();
    return oneOf(
      column,
      () => `(${modest(depth - 1)} ${pick(['+', '-'])} ${chance(40) ? whole() : modest(depth - 1)})`,
      () => `(${column()} * ${chance(40) ? pick([2, -3, 1000]) : column()})`,
      // Subtracting gives a signed type, which has one in common with the other branch.
      () => `if(${condition(depth - 1)}, ${modest(depth - 1)} - 0, ${pick(['0', '-7', 'NULL', 'tiny'])})`,
      () =>
        pick([
          'abs(tiny)',
          'intDiv(small, 7)',
          'byte % 5',
          'length(name)',
          'ifNull(maybe, 9)',
          'toHour(local)',
          'toDayOfWeek(day)',
          'length(note)',
          'bitXor(byte, word)',
          '-small',
        ]),
      () => `(${condition(depth - 1)} + 0)`,
    );
  };
  const integer = (depth: number): string => {
    const wide = () => pick(['medium', 'large', 'huge', 'vast', 'maybeVast']);
    return oneOf(
      () => modest(depth),
      () => modest(depth),
      wide,
      () => `(${wide()} ${pick(['+', '-', '*'])} ${oneOf(wide, whole, () => modest(depth - 1))})`,
    );
  };
  /** Sums of these do not depend on their order. */
  const exactFloat = (depth: number): string =>
    oneOf(
      () => pick(['eighths', 'single', 'wild']),
      () =>
        `(${pick(['eighths', 'single', 'wild'])} ${pick(['+', '-', '*'])} ${pick(['tiny', 'eighths', '0.5', 'maybe'])})`,
      () =>
        depth > 0
          ? `if(${condition(depth - 1)}, ${exactFloat(depth - 1)}, ${pick(['1', '2.5', 'NULL', 'byte'])})`
          : 'small / 4',
    );
  const float = (depth: number): string =>
    oneOf(
      () => exactFloat(depth),
      () => `(${integer(depth - 1)} / ${modest(0)})`,
      () => 'sqrt(byte)',
    );
  const string = (depth: number): string =>
    oneOf(
      () => pick(['name', 'city', 'note']),
      () =>
        pick([
          'lower(name)',
          'substring(city, 1, 2)',
          "ifNull(note, 'none')",
          "concat(note, '!')",
          'toString(tiny)',
          "nullIf(name, 'a')",
        ]),
      () =>
        depth > 0
          ? `CASE WHEN ${condition(depth - 1)} THEN ${text()} WHEN ${condition(0)} THEN 'two' ELSE ${pick([text(), 'NULL', 'name'])} END`
          : 'city',
    );
  const time = () =>
    pick(['day', 'old', 'moment', 'local', 'precise', 'toDate(moment)', 'toStartOfMonth(day)', 'toStartOfHour(local)']);

  const condition = (depth: number): string => {
    const plain = [
      () =>
        `(${modest(depth - 1)} ${comparison()} ${oneOf(
          whole,
          () => '2.5',
          () => modest(depth - 1),
        )})`,
      () =>
        `(${pick(['medium', 'large', 'huge', 'vast', 'maybeVast'])} ${comparison()} ${pick(['5', '0', '9007199254740993', '9223372036854775807', 'byte'])})`,
      () => `(${float(depth - 1)} ${comparison()} ${pick(['0', '1.5', '-2', 'nan', 'eighths', 'tiny'])})`,
      () => `(${string(depth - 1)} ${comparison()} ${text()})`,
      () =>
        `(${pick(['name', 'city', 'note'])} ${pick(["LIKE 'c1%'", "NOT LIKE '%a%'", "IN ('a', 'c2', 'zz')", "NOT IN ('', 'c1')", '= name'])})`,
      () => `(${pick(['tiny', 'maybe', 'word', 'huge'])} ${pick(['IN', 'NOT IN'])} (${some(1, 3, whole)}))`,
      () => `(${pick(['maybe', 'note', 'wild', 'old', 'tiny'])} IS ${pick(['', 'NOT'])} NULL)`,
      () =>
        `(day ${comparison()} ${pick(["'2024-02-29'", "toDate('2024-03-05')", "toDateTime('2024-03-01 12:00:00')", 'toDate(moment)'])})`,
      () =>
        `(${pick(['moment', 'local', 'precise'])} ${comparison()} ${pick(["'2024-03-10 03:00:00'", "'2024-03-10'", "'2024-03-01 00:00:05'", "toDate('2024-03-10')", 'toDateTime(1710054000)', "toDateTime64('2024-03-01 00:00:02.5', 1)"])})`,
      () => `(id BETWEEN ${below(30_000)} AND ${below(300_000)})`,
      () => pick(['flag', "(kind = 'x')", '(price > 4.5)', "(old < '1970-01-01')"]),
    ];
    const compound = [
      () => `(${some(2, 3, () => condition(depth - 1)).join(pick([' AND ', ' OR ']))})`,
      () => `(NOT ${condition(depth - 1)})`,
    ];
    return depth > 0 && chance(50) ? oneOf(...compound) : oneOf(...plain);
  };

  const ordered = (depth: number) =>
    oneOf(
      () => integer(depth),
      () => string(depth),
      time,
      () => pick(['kind', 'price', 'wild', 'single', 'flag']),
    );
  const aggregate = () => {
    const level = () => pick([0, 0.1, 0.5, 0.75, 0.999, 1]);
    const noEnum = () =>
      oneOf(
        () => integer(1),
        () => string(0),
        time,
        () => pick(['price', 'wild']),
      );
    const [name, argument, parameters] = oneOf(
      () => ['count', pick(['', 'maybe', 'note'])],
      () => [
        pick(['sum', 'avg']),
        oneOf(
          () => integer(2),
          () => exactFloat(1),
        ),
      ],
      // Which of 0 and -0 is the extreme depends on the order of the rows.
      () => [
        pick(['min', 'max']),
        oneOf(
          () => integer(1),
          () => `${float(1)} + 0`,
          () => string(1),
          time,
          () => 'price',
        ),
      ],
      () => ['uniqExact', ordered(1)],
      () => {
        const [stem, levels] = pick([['median'], ['quantile', [level()]], ['quantiles', some(1, 3, level)]]);
        const value = oneOf(
          () => integer(1),
          () => `${exactFloat(0)} + 0`,
          () => pick(['price', 'day', 'moment', 'precise']),
        );
        return [`${stem}Exact${pick(['', 'Low', 'High'])}`, value, levels];
      },
      // Which of several rows is taken depends on their order, so these have no choice.
      () =>
        oneOf(
          () => [pick(['argMin', 'argMax']), `${noEnum()}, ${pick(['id', 'moment', 'id / -4', 'id * 70000 + maybe'])}`],
          () => ['any', pick(['if(maybe > 3, 7, NULL)', "if(tiny = 1, 'one', NULL)", 'byte * 0 + 2'])],
        ),
      () => [
        pick(['varPop', 'varSamp', 'stddevPop', 'stddevSamp']),
        pick(['tiny', 'maybe', 'eighths', 'wild', 'price']),
      ],
    );
    const [suffix, args] = chance(25) ? ['If', [argument, condition(1)].filter(Boolean)] : ['', argument];
    return `${name}${suffix}${parameters ? `(${parameters})` : ''}(${args})`;
  };
  const direction = () => pick(['', ' DESC', ' NULLS FIRST', ' DESC NULLS FIRST']);
  const where = () => (chance(70) ? `WHERE ${condition(2)} ${chance(5) ? 'AND moment < now() - 60' : ''}` : '');

  function grouped(table: string) {
    const keys = some(0, 3, () => ordered(1));
    const extra = () =>
      pick([
        'sum(byte) / count()',
        'round(avg(small), 2)',
        'max(tiny) - min(maybe)',
        'toString(count())',
        'count() * 2 > sum(flag)',
        'if(count() > 3, sum(vast), 1)',
      ]);
    const values = [...keys, ...some(1, 3, aggregate), ...some(0, 1, extra)];
    const order = values.map((_, index) => ({ index, rank: below(100) })).sort((a, b) => a.rank - b.rank);
    return `SELECT ${values.map((value, index) => `${value} AS c${index}`)} FROM ${table} ${where()}
      ${keys.length > 0 ? `GROUP BY ${keys.map((_, index) => `c${index}`)}` : ''}
      ${chance(25) ? `HAVING ${pick(['count() > 2', "sum(maybe) > 10 OR min(name) < 'b'", 'avg(wild) != 0', 'count() % 2 = 0'])}` : ''}
      ORDER BY ${order.map(({ index }) => `c${index}${direction()}`)} ${chance(70) ? `LIMIT ${1 + below(40)} OFFSET ${below(3)}` : ''}`;
  }

  function topRows(table: string) {
    const order = some(
      1,
      3,
      () =>
        `${oneOf(
          () => ordered(1),
          () => float(1),
        )}${direction()}`,
    );
    const values = chance(15) ? ['*'] : some(1, 3, () => ordered(1));
    return `SELECT ${values} FROM ${table} ${where()} ORDER BY ${order}, id${pick(['', ' DESC'])} LIMIT ${1 + below(30)} OFFSET ${below(3)}`;
  }

  return { condition, query: (table: string) => (chance(75) ? grouped(table) : topRows(table)) };
}
