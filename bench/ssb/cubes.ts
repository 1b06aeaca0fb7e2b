/**
 * A cube for each of the benchmark's four subjects, with a cuboid for each level of its drill-down. None has a filter, so
 * each answers for any region, brand or year.
 */
import { joined, type Lookup } from './schema.ts';

function cube(tables: readonly Lookup[], measure: string, order: string, cuboids: readonly string[]): string {
  const dimensions = [...new Set(cuboids.flatMap((cuboid) => cuboid.split(', ')))].join(', ');
  return `${cuboids.map((cuboid) => `CUBOID (${cuboid})`).join(' ')} ORDER BY (${order})
    AS SELECT ${dimensions}, ${measure} FROM ${joined(tables)} GROUP BY ${dimensions}`;
}

export const cubes = {
  discounts: cube(['date'], 'sum(lo_extendedprice * lo_discount)', 'd_yearmonthnum, d_year, d_weeknuminyear', [
    'd_year, lo_discount, lo_quantity',
    'd_year, d_yearmonthnum, lo_discount, lo_quantity',
    'd_year, d_weeknuminyear, lo_discount, lo_quantity',
  ]),
  brands: cube(['date', 'part', 'supplier'], 'sum(lo_revenue)', 's_region, p_category, p_brand1', [
    's_region, p_category, p_brand1, d_year',
  ]),
  trade: cube(['date', 'customer', 'supplier'], 'sum(lo_revenue)', 'd_yearmonth, c_nation, s_nation, c_city, s_city', [
    'c_region, s_region, c_nation, s_nation, d_year',
    'c_region, s_region, c_nation, s_nation, c_city, s_city, d_year',
    'c_region, s_region, c_nation, s_nation, c_city, s_city, d_year, d_yearmonth',
  ]),
  profits: cube(
    ['date', 'customer', 'supplier', 'part'],
    'sum(lo_revenue - lo_supplycost)',
    'p_category, s_nation, c_region, d_year',
    [
      'c_region, s_region, p_mfgr, d_year, c_nation',
      'c_region, s_region, p_mfgr, d_year, s_nation, p_category',
      'c_region, s_region, p_mfgr, d_year, s_nation, p_category, s_city, p_brand1',
    ],
  ),
};
