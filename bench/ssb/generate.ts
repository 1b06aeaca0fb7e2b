/** The benchmark's data, made by SQL. */
import { join } from 'node:path';
import type { Session } from 'chdb';
import { array, drawsOf, type Table, writeParquet } from '../generate.ts';
import {
  address,
  buyer,
  colours,
  containers,
  linesMax,
  nations,
  numbered,
  orderDays,
  orderKey,
  partTypes,
  phone,
  priceInCents,
  priorities,
  segments,
  shipModes,
} from '../tpch/vocabulary.ts';
import { flatRows, flatTable, type StarTable, starTables, tableNames } from './schema.ts';

/** Below scale 1, which the specification does not have, parts shrink in proportion. */
export const sizesAt = (scale: number) => ({
  orders: Math.round(1_500_000 * scale),
  customers: Math.round(30_000 * scale),
  suppliers: Math.round(2000 * scale),
  parts: Math.round(200_000 * (scale < 1 ? scale : Math.floor(1 + Math.log2(scale)))),
});

function parties(table: number, title: string, count: number, markets?: string): string {
  const draws = drawsOf(table, 'number');
  const { between, oneOf } = draws;
  return `WITH ${between(1, nations.length)} AS place, ${array(nations.map(({ name }) => name))}[place] AS nation
    SELECT number, ${numbered(title, 'number')}, ${address(draws, 6, 24)},
      rightPad(nation, 9) || toString(${between(0, 9)}), nation, ${array(nations.map(({ region }) => region))}[place],
      ${phone(draws, '9 + place')} ${markets ? `, ${oneOf(markets)}` : ''}
    FROM numbers(1, ${count})`;
}

function parts(count: number): string {
  const { between, oneOf, words } = drawsOf(3, 'number');
  return `SELECT number, ${words(colours, colours)}, 'MFGR#' || toString(${between(1, 5)}) AS mfgr,
      mfgr || toString(${between(1, 5)}) AS category, category || toString(${between(1, 40)}), ${oneOf(colours)},
      ${words(...partTypes)}, ${between(1, 50)}, ${words(...containers)}
    FROM numbers(1, ${count})`;
}

const seasons = 'Winter Winter Winter Spring Summer Summer Summer Summer Fall Fall Christmas Christmas'.split(' ');

const dates = `SELECT toDate('1992-01-01') + number AS d, format('{} {}, {}', monthName(d), toDayOfMonth(d), toYear(d)),
    dateName('weekday', d), monthName(d), toYear(d), toYYYYMM(d), formatDateTime(d, '%b%Y'), toDayOfWeek(d, 3) AS weekday,
    toDayOfMonth(d), toDayOfYear(d), toMonth(d), intDiv(toDayOfYear(d), 7) + 1, ${array(seasons)}[toMonth(d)], weekday = 7,
    d = toLastDayOfMonth(d), formatDateTime(d, '%m-%d') IN ('01-01', '07-04', '12-24'), weekday BETWEEN 2 AND 6
  FROM numbers(2557)`;

function lines({ orders, customers, suppliers, parts }: ReturnType<typeof sizesAt>): string {
  const [order, line] = [drawsOf(4, 'number'), drawsOf(5, '(number * 8 + n)')];
  const ofEachLine = (min: number, max: number) => `arrayMap(n -> ${line.between(min, max)}, places)`;
  const headers = `SELECT number, ${orderKey} AS orderkey, ${buyer(order, customers)} AS custkey,
      toDate('1992-01-01') + ${order.between(0, orderDays - 1)} AS ordered,
      toLowCardinality(${order.oneOf(priorities)}) AS priority,
      range(1, 1 + ${order.between(1, linesMax)}) AS places, ${ofEachLine(1, parts)} AS partkeys,
      ${ofEachLine(1, 50)} AS quantities, ${ofEachLine(0, 10)} AS discounts, ${ofEachLine(0, 8)} AS taxes,
      arrayMap(key -> ${priceInCents('key')}, partkeys) AS prices,
      arrayMap((p, q, d) -> intDiv(p * q * (100 - d), 100), prices, quantities, discounts) AS revenues,
      arraySum((r, t) -> intDiv(r * (100 + t), 100), revenues, taxes) AS total
    FROM numbers_mt(1, ${orders})`;
  return `SELECT orderkey, n, custkey, partkey, ${line.between(1, suppliers)}, ordered, priority, 0, quantity,
      price * quantity, total, discount, revenue, intDiv(6 * price, 10), tax, ordered + ${line.between(30, 90)},
      ${line.oneOf(shipModes)}
    FROM (${headers}) ARRAY JOIN places AS n, partkeys AS partkey, quantities AS quantity, discounts AS discount,
      taxes AS tax, prices AS price, revenues AS revenue`;
}

/** A Parquet file for each table, kept for later runs. */
export async function writeSsb(session: Session, directory: string, scale: number): Promise<Table[]> {
  const sizes = sizesAt(scale);
  const rows: Record<StarTable, string> = {
    date: dates,
    customer: parties(1, 'Customer', sizes.customers, segments),
    supplier: parties(2, 'Supplier', sizes.suppliers),
    part: parts(sizes.parts),
    lineorder: lines(sizes),
  };
  const tables = [];
  for (const name of tableNames) {
    const file = join(directory, `ssb-${scale}`, `${name}.parquet`);
    await writeParquet(session, file, starTables[name].columns, rows[name]);
    tables.push({ name, ...starTables[name], files: [file] });
  }
  return tables;
}

export async function writeFlatSsb(session: Session, directory: string, scale: number): Promise<Table[]> {
  const star = await writeSsb(session, directory, scale);
  const sources = star.map(
    ({ name, columns, files }) => `${name} AS (SELECT * FROM file('${files[0]}', Parquet, '${columns}'))`,
  );
  const file = join(directory, `ssb-flat-${scale}`, `${flatTable.name}.parquet`);
  await writeParquet(
    session,
    file,
    flatTable.columns,
    `WITH ${sources.join(', ')} ${flatRows} SETTINGS query_plan_join_swap_table = 0`,
  );
  return [{ ...flatTable, files: [file] }];
}
