/** The benchmark's data, made by SQL. Each value is a hash of the seed, its row and its column, so any run gives the same. */
import { existsSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import type { Session } from 'chdb';
import { type StarTable, starTables, tableNames } from './schema.ts';

const seed = 1;

const regions = ['AFRICA', 'AMERICA', 'ASIA', 'EUROPE', 'MIDDLE EAST'];
const nations =
  `ALGERIA 0, ARGENTINA 1, BRAZIL 1, CANADA 1, EGYPT 4, ETHIOPIA 0, FRANCE 3, GERMANY 3, INDIA 2, INDONESIA 2,
  IRAN 4, IRAQ 4, JAPAN 2, JORDAN 4, KENYA 0, MOROCCO 0, MOZAMBIQUE 0, PERU 1, CHINA 2, ROMANIA 3, SAUDI ARABIA 4,
  VIETNAM 2, RUSSIA 3, UNITED KINGDOM 3, UNITED STATES 1`
    .split(/,\s+/)
    .map((entry) => ({ name: entry.slice(0, -2), region: regions[Number(entry.at(-1))] ?? '' }));
const colours =
  `almond antique aquamarine azure beige bisque black blanched blue blush brown burlywood burnished chartreuse
  chiffon chocolate coral cornflower cornsilk cream cyan dark deep dim dodger drab firebrick floral forest frosted gainsboro
  ghost goldenrod green grey honeydew hot indian ivory khaki lace lavender lawn lemon light lime linen magenta maroon medium
  metallic midnight mint misty moccasin navajo navy olive orange orchid pale papaya peach peru pink plum powder puff purple
  red rose rosy royal saddle salmon sandy seashell sienna sky slate smoke snow spring steel tan thistle tomato turquoise
  violet wheat white yellow`.split(/\s+/);

const array = (words: readonly string[]) => `[${words.map((word) => `'${word}'`).join(', ')}]`;

/** Independent, uniform draws for the row that `row` numbers. */
function drawsOf(table: number, row: string) {
  let column = 0;
  const between = (min: number, max: number) =>
    `(${min} + intHash64(${row} * 4096 + ${seed * 2 ** 48 + table * 256 + ++column}) % ${max - min + 1})`;
  const oneOf = (words: readonly string[] | string): string =>
    typeof words === 'string' ? oneOf(words.split(',')) : `${array(words)}[${between(1, words.length)}]`;
  return { between, oneOf };
}

/** Below scale 1, which the specification does not have, parts shrink in proportion. */
export const sizesAt = (scale: number) => ({
  orders: Math.round(1_500_000 * scale),
  customers: Math.round(30_000 * scale),
  suppliers: Math.round(2000 * scale),
  parts: Math.round(200_000 * (scale < 1 ? scale : Math.floor(1 + Math.log2(scale)))),
});

function parties(table: number, title: string, count: number, segments?: string): string {
  const { between, oneOf } = drawsOf(table, 'number');
  return `WITH ${between(1, nations.length)} AS place, ${array(nations.map(({ name }) => name))}[place] AS nation
    SELECT number, '${title}#' || leftPad(toString(number), 9, '0'),
      substring(base64Encode(SHA256(toString(${between(0, 2 ** 40)}))), 1, ${between(6, 24)}),
      rightPad(nation, 9) || toString(${between(0, 9)}), nation, ${array(nations.map(({ region }) => region))}[place],
      format('{}-{}-{}-{}', 9 + place, ${between(100, 999)}, ${between(100, 999)}, ${between(1000, 9999)})
      ${segments ? `, ${oneOf(segments)}` : ''}
    FROM numbers(1, ${count})`;
}

function parts(count: number): string {
  const { between, oneOf } = drawsOf(3, 'number');
  const words = (...lists: (string | string[])[]) => `concatWithSeparator(' ', ${lists.map(oneOf).join(', ')})`;
  return `SELECT number, ${words(colours, colours)}, 'MFGR#' || toString(${between(1, 5)}) AS mfgr,
      mfgr || toString(${between(1, 5)}) AS category, category || toString(${between(1, 40)}), ${oneOf(colours)},
      ${words('STANDARD,SMALL,MEDIUM,LARGE,ECONOMY,PROMO', 'ANODIZED,BURNISHED,PLATED,POLISHED,BRUSHED', 'TIN,NICKEL,BRASS,STEEL,COPPER')},
      ${between(1, 50)}, ${words('SM,LG,MED,JUMBO,WRAP', 'CASE,BOX,BAG,JAR,PKG,PACK,CAN,DRUM')}
    FROM numbers(1, ${count})`;
}

const seasons = 'Winter Winter Winter Spring Summer Summer Summer Summer Fall Fall Christmas Christmas'.split(' ');

const dates = `SELECT toDate('1992-01-01') + number AS d, format('{} {}, {}', monthName(d), toDayOfMonth(d), toYear(d)),
    dateName('weekday', d), monthName(d), toYear(d), toYYYYMM(d), formatDateTime(d, '%b%Y'), toDayOfWeek(d, 3) AS weekday,
    toDayOfMonth(d), toDayOfYear(d), toMonth(d), intDiv(toDayOfYear(d), 7) + 1, ${array(seasons)}[toMonth(d)], weekday = 7,
    d = toLastDayOfMonth(d), formatDateTime(d, '%m-%d') IN ('01-01', '07-04', '12-24'), weekday BETWEEN 2 AND 6
  FROM numbers(2557)`;

const linesMax = 7;
const orderDays = 2406;

function lines({ orders, customers, suppliers, parts }: ReturnType<typeof sizesAt>): string {
  const [order, line] = [drawsOf(4, 'number'), drawsOf(5, '(number * 8 + n)')];
  const ofEachLine = (min: number, max: number) => `arrayMap(n -> ${line.between(min, max)}, places)`;
  // Two of every three customers place orders, and eight of every 32 order keys are used.
  const headers = `WITH ${order.between(0, customers - Math.floor(customers / 3) - 1)} AS buyer
    SELECT number, intDiv(number, 8) * 32 + number % 8 AS orderkey, buyer + intDiv(buyer, 2) + 1 AS custkey,
      toDate('1992-01-01') + ${order.between(0, orderDays - 1)} AS ordered,
      toLowCardinality(${order.oneOf('1-URGENT,2-HIGH,3-MEDIUM,4-NOT SPECIFIED,5-LOW')}) AS priority,
      range(1, 1 + ${order.between(1, linesMax)}) AS places, ${ofEachLine(1, parts)} AS partkeys,
      ${ofEachLine(1, 50)} AS quantities, ${ofEachLine(0, 10)} AS discounts, ${ofEachLine(0, 8)} AS taxes,
      arrayMap(key -> 90000 + intDiv(key, 10) % 20001 + key % 1000 * 100, partkeys) AS prices,
      arrayMap((p, q, d) -> intDiv(p * q * (100 - d), 100), prices, quantities, discounts) AS revenues,
      arraySum((r, t) -> intDiv(r * (100 + t), 100), revenues, taxes) AS total
    FROM numbers_mt(1, ${orders})`;
  return `SELECT orderkey, n, custkey, partkey, ${line.between(1, suppliers)}, ordered, priority, 0, quantity,
      price * quantity, total, discount, revenue, intDiv(6 * price, 10), tax, ordered + ${line.between(30, 90)},
      ${line.oneOf('REG AIR,AIR,RAIL,TRUCK,MAIL,FOB,SHIP')}
    FROM (${headers}) ARRAY JOIN places AS n, partkeys AS partkey, quantities AS quantity, discounts AS discount,
      taxes AS tax, prices AS price, revenues AS revenue`;
}

export type SsbFiles = Readonly<Record<StarTable, string>>;

/** A Parquet file for each table, kept for later runs. */
export async function writeSsb(session: Session, directory: string, scale: number): Promise<SsbFiles> {
  const sizes = sizesAt(scale);
  const rows: Record<StarTable, string> = {
    date: dates,
    customer: parties(1, 'Customer', sizes.customers, 'AUTOMOBILE,BUILDING,FURNITURE,HOUSEHOLD,MACHINERY'),
    supplier: parties(2, 'Supplier', sizes.suppliers),
    part: parts(sizes.parts),
    lineorder: lines(sizes),
  };
  const folder = join(directory, `ssb-${scale}`);
  await mkdir(folder, { recursive: true });
  const files = Object.fromEntries(tableNames.map((table) => [table, join(folder, `${table}.parquet`)])) as SsbFiles;
  for (const table of tableNames.filter((name) => !existsSync(files[name]))) {
    await session.queryAsync(
      `INSERT INTO FUNCTION file('${files[table]}.new', Parquet, '${starTables[table].columns}')
        SETTINGS engine_file_truncate_on_insert = 1, output_format_parquet_compression_method = 'lz4' ${rows[table]}`,
    );
    await rename(`${files[table]}.new`, files[table]);
  }
  return files;
}
