/** An expression of `number` for each layout that a Native column can have. */
export const columnsOfEveryLayout = [
  'toUInt8(number)',
  'toInt256(number) * -3',
  'toBFloat16(number)',
  'number / 7',
  'toFloat32(number) / 3',
  'number % 2 = 0 ? true : false',
  'toDecimal32(number, 2)',
  'toDecimal64(number, 9) / 7',
  'toDecimal128(number, 20) / 7',
  'toDecimal256(number, 50) / 7',
  'toDate(number)',
  'toDate32(number) - 20000',
  'toDateTime(number)',
  "toDateTime64(number / 8 - 100, 3, 'Europe/Berlin')",
  'toTime(toDateTime(number))',
  "CAST(number, 'Time64(3)')",
  "CAST(number % 2 + 1, 'Enum8(\\'a,)\\' = 1, \\'LowCardinality(\\\\\\'\\' = 2)')",
  'reinterpretAsUUID(toUInt128(number))',
  'toIPv4(number)',
  'toIPv6(toIPv4(number))',
  "repeat('\\xff\\n\"', number % 100) || toString(number)",
  "repeat('x', number = 3 ? 70000 : 0)",
  'toFixedString(toString(number), 7)',
  'nullIf(number % 3, 0)',
  'toLowCardinality(toString(number))',
  "toLowCardinality(nullIf(toString(number % 3), '1'))",
  'arrayMap(x -> range(x), range(number % 4))',
  "CAST([], 'Array(LowCardinality(String))')",
  "CAST((number, ['a', 'b']), 'Tuple(`a b` UInt64, String Array(LowCardinality(String)))')",
  'map(toLowCardinality(toString(number)), [number, NULL])',
  'map(number, (1, nan, -inf))',
  'tuple()',
  "CAST([[(number, 1)]], 'Polygon')",
  "CAST([number], 'SimpleAggregateFunction(groupArrayArray, Array(UInt64))')",
  "CAST([number, 1, 2], 'QBit(Float32, 3)')",
];

const mixed = `'{"a":' || toString(number) || ', "k' || toString(number % 7) || '": ' || ['1', '"s"', '[1,2]', '[{"x":1}]', 'null'][number % 5 + 1] || '}'`;

/** Their values carry their own types. */
export const columnsOfVaryingType = [
  "CAST(number % 3 = 0 ? NULL : toString(number), 'Variant(LowCardinality(String), Array(UInt8), UInt64)')",
  "CAST(CAST((number, 1), 'Point'), 'Geometry')",
  "multiIf(number % 4 = 0, number::Dynamic, number % 4 = 1, [toLowCardinality('a')]::Dynamic, number % 4 = 2, 's'::Dynamic, NULL)",
  '[number::Dynamic(max_types=0)]',
  `CAST(${mixed}, 'JSON')`,
  `CAST(${mixed}, 'JSON(max_dynamic_paths=2, z LowCardinality(String), a UInt32, SKIP q, SKIP REGEXP \\'x,y\\')')`,
];

export const selectOf = (columns: readonly string[], rows: number) =>
  `SELECT ${columns.map((column, index) => `${column} AS c${index}`).join(', ')} FROM numbers(${rows})`;
