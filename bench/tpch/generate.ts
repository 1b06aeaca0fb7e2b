/** Rows with the distributions that TPC-H's specification gives. They are not those of dbgen, so answers differ from its. */
import { join } from 'node:path';
import type { Session } from 'chdb';
import { array, type Draws, drawsOf, type Table, writeParquet } from '../generate.ts';
import { type TpchTable, tpchTables } from './schema.ts';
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
  regions,
  segments,
  shipModes,
} from './vocabulary.ts';

/** With forty words, one order in a hundred has the two that Q13 looks for. */
const commentWords =
  `special requests packages accounts deposits foxes ideas theodolites instructions dependencies excuses
  platelets asymptotes sleep wake haggle nag cajole boost detect integrate regular final ironic even bold pending express
  silent unusual furiously carefully quickly slyly blithely fluffily about above across the`.split(/\s+/);
const proseWords = 500_000;

/** Every comment is a stretch of this text. */
const prose = `(SELECT arrayStringConcat(groupArray(${drawsOf(6, 'number').oneOf(commentWords)}), ' ') FROM numbers(${proseWords}))`;

const comment = ({ between }: Draws, lengthMin: number, lengthMax: number) =>
  `substring(${prose}, ${between(1, 7 * proseWords)}, ${between(lengthMin, lengthMax)})`;

const money = (cents: string) => `toDecimal64(${cents}, 2) / 100`;
const today = `toDate('1995-06-17')`;
const suppliersPerPart = 4;

export const sizesAt = (scale: number) => ({
  orders: Math.round(1_500_000 * scale),
  customers: Math.round(150_000 * scale),
  suppliers: Math.round(10_000 * scale),
  parts: Math.round(200_000 * scale),
  clerks: Math.max(1000, Math.round(1000 * scale)),
});

type Sizes = ReturnType<typeof sizesAt>;

const supplierOf = (part: string, choice: string, { suppliers }: Sizes) =>
  `(${part} + ${choice} * (${Math.floor(suppliers / suppliersPerPart)} + intDiv(${part} - 1, ${suppliers}))) % ${suppliers} + 1`;

function places(names: readonly string[], ...others: string[]): string {
  const columns = [`${array(names)}[number + 1]`, ...others, comment(drawsOf(7, 'number'), 31, 114)];
  return `SELECT number, ${columns.join(', ')} FROM numbers(${names.length})`;
}

function parties(stream: number, title: string, count: number, rest: (draws: Draws) => string): string {
  const draws = drawsOf(stream, 'number');
  return `SELECT number, ${numbered(title, 'number')}, ${address(draws, 10, 40)},
      ${draws.between(0, nations.length - 1)} AS nation, ${phone(draws, '10 + nation')},
      ${money(draws.between(-99_999, 999_999))}, ${rest(draws)}
    FROM numbers(1, ${count})`;
}

const supplierComment = (draws: Draws) =>
  `if(${draws.chance(0.001)}, concat(${comment(draws, 3, 25)}, 'Customer ', ${comment(draws, 3, 25)},
    ${draws.oneOf('Complaints,Recommends')}), ${comment(draws, 25, 100)})`;

function parts({ parts }: Sizes): string {
  const draws = drawsOf(10, 'number');
  const { between, words } = draws;
  return `WITH toString(${between(1, 5)}) AS maker
    SELECT number, ${words(...new Array(5).fill(colours))}, 'Manufacturer#' || maker,
      'Brand#' || maker || toString(${between(1, 5)}), ${words(...partTypes)}, ${between(1, 50)}, ${words(...containers)},
      ${money(priceInCents('number'))}, ${comment(draws, 5, 22)}
    FROM numbers(1, ${parts})`;
}

function offers(sizes: Sizes): string {
  const draws = drawsOf(11, 'number');
  return `SELECT intDiv(number, ${suppliersPerPart}) + 1 AS part, ${supplierOf('part', `number % ${suppliersPerPart}`, sizes)},
      ${draws.between(1, 9999)}, ${money(draws.between(100, 100_000))}, ${comment(draws, 49, 198)}
    FROM numbers(${suppliersPerPart * sizes.parts})`;
}

/** An order's status and total follow from its lines, so both tables are made from the same draws. */
function sales(sizes: Sizes): Pick<Record<TpchTable, string>, 'orders' | 'lineitem'> {
  const [order, line] = [drawsOf(12, 'number'), drawsOf(13, '(number * 8 + n)')];
  const ordered = `toDate('1992-01-01') + ${order.between(0, orderDays - 1)}`;
  const places = `range(1, 1 + ${order.between(1, linesMax)})`;
  const [part, quantity] = [line.between(1, sizes.parts), line.between(1, 50)];
  const [discount, tax] = [line.between(0, 10), line.between(0, 8)];
  const price = `${priceInCents(part)} * ${quantity}`;
  const shipped = `ordered + ${line.between(1, 121)}`;
  const from = `FROM numbers_mt(1, ${sizes.orders})`;
  return {
    orders: `WITH ${places} AS places, arrayCount(n -> ${shipped} > ${today}, places) AS open
      SELECT ${orderKey}, ${buyer(order, sizes.customers)}, multiIf(open = 0, 'F', open = length(places), 'O', 'P'),
        ${money(`arraySum(n -> intDiv(${price} * (100 - ${discount}) * (100 + ${tax}), 10000), places)`)},
        ${ordered} AS ordered, ${order.oneOf(priorities)}, ${numbered('Clerk', order.between(1, sizes.clerks))}, 0,
        ${comment(order, 19, 78)}
      ${from}`,
    lineitem: `WITH ${ordered} AS ordered
      SELECT ${orderKey}, ${part} AS part, ${supplierOf('part', line.between(0, suppliersPerPart - 1), sizes)}, n, ${quantity},
        ${[price, discount, tax].map(money).join(', ')}, if(received <= ${today}, ${line.oneOf('R,A')}, 'N'),
        if(shipped > ${today}, 'O', 'F'), ${shipped} AS shipped, ordered + ${line.between(30, 90)},
        shipped + ${line.between(1, 30)} AS received, ${line.oneOf('DELIVER IN PERSON,COLLECT COD,NONE,TAKE BACK RETURN')},
        ${line.oneOf(shipModes)}, ${comment(line, 10, 43)}
      ${from} ARRAY JOIN ${places} AS n`,
  };
}

/** A Parquet file for each table, kept for later runs. */
export async function writeTpch(session: Session, directory: string, scale: number): Promise<Table[]> {
  const sizes = sizesAt(scale);
  const rows: Record<TpchTable, string> = {
    region: places(regions),
    nation: places(
      nations.map(({ name }) => name),
      `[${nations.map(({ region }) => regions.indexOf(region))}][number + 1]`,
    ),
    part: parts(sizes),
    supplier: parties(8, 'Supplier', sizes.suppliers, supplierComment),
    partsupp: offers(sizes),
    customer: parties(
      9,
      'Customer',
      sizes.customers,
      (draws) => `${draws.oneOf(segments)}, ${comment(draws, 29, 116)}`,
    ),
    ...sales(sizes),
  };
  const tables = [];
  for (const [name, table] of Object.entries(tpchTables)) {
    const file = join(directory, `tpch-${scale}`, `${name}.parquet`);
    await writeParquet(session, file, table.columns, rows[name as TpchTable]);
    tables.push({ name, ...table, files: [file] });
  }
  return tables;
}
