/** The benchmark's 13 queries. Both forms of each ask the same question, so they give the same answer. */
import { joinCondition, type Lookup } from './schema.ts';

export interface SsbQuery {
  readonly name: string;
  /** As the specification writes it. */
  readonly star: string;
  readonly flat: string;
  /** The same with no function of ClickHouse's. */
  readonly plainFlat: string;
}

interface Parts {
  readonly tables: readonly Lookup[];
  readonly select: string;
  readonly where: string;
  /** A condition on the date table, and the same on the flat table's key, by which it skips rows. */
  readonly dates?: readonly [star: string, flat: string];
  readonly rest?: string;
}

function query(name: string, { tables, select, where, dates, rest = '' }: Parts): SsbQuery {
  const text = (from: readonly string[], conditions: readonly (string | undefined)[]) =>
    `SELECT ${select} FROM ${from.join(', ')} WHERE ${conditions.filter(Boolean).join(' AND ')} ${rest}`;
  return {
    name,
    star: text(['lineorder', ...tables], [...tables.map(joinCondition), where, dates?.[0]]),
    flat: text(['lineorder_flat'], [where, dates?.[1]]),
    plainFlat: text(['lineorder_flat'], [where, dates?.[0]]),
  };
}

const discounts = { tables: ['date'], select: 'sum(lo_extendedprice * lo_discount) AS revenue' } as const;

const brands = {
  tables: ['date', 'part', 'supplier'],
  select: 'sum(lo_revenue), d_year, p_brand1',
  rest: 'GROUP BY d_year, p_brand1 ORDER BY d_year, p_brand1',
} as const;

/** The places break ties, which the specification leaves open. */
const trade = (level: string) =>
  ({
    tables: ['customer', 'supplier', 'date'],
    select: `c_${level}, s_${level}, d_year, sum(lo_revenue) AS revenue`,
    dates: ['d_year >= 1992 AND d_year <= 1997', 'toYear(lo_orderdate) BETWEEN 1992 AND 1997'],
    rest: `GROUP BY c_${level}, s_${level}, d_year ORDER BY d_year ASC, revenue DESC, c_${level}, s_${level}`,
  }) as const;

const profit = (keys: string) =>
  ({
    tables: ['date', 'customer', 'supplier', 'part'],
    select: `${keys}, sum(lo_revenue - lo_supplycost) AS profit`,
    rest: `GROUP BY ${keys} ORDER BY ${keys}`,
  }) as const;

const twoCities = `(c_city = 'UNITED KI1' OR c_city = 'UNITED KI5') AND (s_city = 'UNITED KI1' OR s_city = 'UNITED KI5')`;
const inAmerica = `c_region = 'AMERICA' AND s_region = 'AMERICA' AND (p_mfgr = 'MFGR#1' OR p_mfgr = 'MFGR#2')`;
const lastYears = ['(d_year = 1997 OR d_year = 1998)', 'toYear(lo_orderdate) IN (1997, 1998)'] as const;

export const queries: readonly SsbQuery[] = [
  query('Q1.1', {
    ...discounts,
    where: 'lo_discount BETWEEN 1 AND 3 AND lo_quantity < 25',
    dates: ['d_year = 1993', 'toYear(lo_orderdate) = 1993'],
  }),
  query('Q1.2', {
    ...discounts,
    where: 'lo_discount BETWEEN 4 AND 6 AND lo_quantity BETWEEN 26 AND 35',
    dates: ['d_yearmonthnum = 199401', 'toYYYYMM(lo_orderdate) = 199401'],
  }),
  query('Q1.3', {
    ...discounts,
    where: 'lo_discount BETWEEN 5 AND 7 AND lo_quantity BETWEEN 26 AND 35',
    dates: ['d_weeknuminyear = 6 AND d_year = 1994', 'd_weeknuminyear = 6 AND toYear(lo_orderdate) = 1994'],
  }),
  query('Q2.1', { ...brands, where: `p_category = 'MFGR#12' AND s_region = 'AMERICA'` }),
  query('Q2.2', { ...brands, where: `p_brand1 BETWEEN 'MFGR#2221' AND 'MFGR#2228' AND s_region = 'ASIA'` }),
  query('Q2.3', { ...brands, where: `p_brand1 = 'MFGR#2221' AND s_region = 'EUROPE'` }),
  query('Q3.1', { ...trade('nation'), where: `c_region = 'ASIA' AND s_region = 'ASIA'` }),
  query('Q3.2', { ...trade('city'), where: `c_nation = 'UNITED STATES' AND s_nation = 'UNITED STATES'` }),
  query('Q3.3', { ...trade('city'), where: twoCities }),
  query('Q3.4', {
    ...trade('city'),
    where: twoCities,
    dates: [`d_yearmonth = 'Dec1997'`, 'toYYYYMM(lo_orderdate) = 199712'],
  }),
  query('Q4.1', { ...profit('d_year, c_nation'), where: inAmerica }),
  query('Q4.2', { ...profit('d_year, s_nation, p_category'), where: inAmerica, dates: lastYears }),
  query('Q4.3', {
    ...profit('d_year, s_city, p_brand1'),
    where: `c_region = 'AMERICA' AND s_nation = 'UNITED STATES' AND p_category = 'MFGR#14'`,
    dates: lastYears,
  }),
];
