/** Aggregate queries over the sample model. Rows are compared in any order, so a LIMIT must break its ties. */
import { inner, innerStar, left, leftStar, priceAt, sellers, topSellers } from './model.ts';

const gmv = 'sum(s.PRICE) AS gmv';
const totals = `${gmv}, count() AS n`;
const by = (keys: string, from: string, where = '', measures = totals) =>
  `SELECT ${keys}, ${measures} FROM ${from} ${where && `WHERE ${where}`} GROUP BY ${keys}`;
const [sales, dated] = [inner(), inner('cal', 'cat')];
const items = 'count(DISTINCT s.ITEM_ID) AS items';

/** The cubes hold all that these need. */
export const exactQueries = {
  totals: `SELECT ${totals} FROM ${innerStar}`,
  'count of a constant': `SELECT count(1), count(*) FROM ${innerStar}`,
  'the mandatory dimension': by('s.PART_DT', innerStar),
  'top of the hierarchy': by('cat.META_CATEG_NAME', innerStar),
  'a level without those above it': by('cat.CATEG_LVL3_NAME', innerStar),
  'the whole hierarchy': by(
    'cat.META_CATEG_NAME, cat.CATEG_LVL2_NAME, cat.CATEG_LVL3_NAME, s.LEAF_CATEG_ID',
    innerStar,
  ),
  'half of a joint': by('s.LSTG_FORMAT_NAME', innerStar),
  'two joints': by('s.OPS_REGION, buyer.ACCOUNT_BUYER_LEVEL', innerStar),
  'one table in two roles': by('buyer_country.NAME, seller_country.NAME', innerStar),
  'roles compared': by('s.OPS_REGION', innerStar, 'buyer.ACCOUNT_COUNTRY = seller.ACCOUNT_COUNTRY'),
  'measures of lookup tables': by(
    's.OPS_USER_ID',
    innerStar,
    '',
    'sum(buyer.ACCOUNT_BUYER_LEVEL), sum(seller.ACCOUNT_SELLER_LEVEL)',
  ),
  'a join key of the other side': by('cal.CAL_DT, cat.SITE_ID', innerStar),
  'a dimension outside the group': by('s.SELLER_ID', innerStar, 's.SELLER_ID BETWEEN 10000000 AND 10000050'),
  'one transaction': by('s.TRANS_ID, s.BUYER_ID', innerStar, 's.TRANS_ID = 4711'),
  'a range of dates': by('s.LSTG_SITE_ID', innerStar, `s.PART_DT >= '2012-06-01' AND s.PART_DT < '2013-02-15'`),
  'LIKE, IN and OR': by(
    'cat.META_CATEG_NAME',
    innerStar,
    `s.LSTG_FORMAT_NAME LIKE 'FP%' OR s.OPS_REGION IN ('Beijing', 'Hongkong')`,
  ),
  'no rows': `SELECT ${totals}, ${items} FROM ${innerStar} WHERE s.OPS_REGION = 'Atlantis'`,
  'functions of dimensions': by('toYear(s.PART_DT), toQuarter(s.PART_DT), upper(s.LSTG_FORMAT_NAME)', innerStar),
  'CASE as a key': by(`CASE WHEN s.LSTG_SITE_ID = 0 THEN 'home' ELSE 'abroad' END`, innerStar),
  'aggregates of dimensions': by(
    's.OPS_REGION',
    innerStar,
    '',
    'min(s.PART_DT), max(cat.META_CATEG_NAME), sum(s.LSTG_SITE_ID)',
  ),
  'a conditional sum': by(
    's.OPS_REGION',
    innerStar,
    '',
    `sumIf(s.PRICE, s.LSTG_FORMAT_NAME = 'Auction'), countIf(s.LSTG_SITE_ID > 0)`,
  ),
  'CASE inside a sum': by(
    's.OPS_REGION',
    innerStar,
    '',
    `sum(CASE WHEN s.LSTG_FORMAT_NAME = 'Auction' THEN s.PRICE ELSE 0 END)`,
  ),
  'arithmetic on measures': by('s.LSTG_FORMAT_NAME', innerStar, '', 'sum(s.PRICE) / count(), count() * 2 + 1'),
  HAVING: `${by('cat.CATEG_LVL2_NAME', innerStar)} HAVING gmv > 5000 AND count() > 100`,
  DISTINCT: `SELECT DISTINCT s.OPS_REGION, s.LSTG_FORMAT_NAME FROM ${innerStar}`,
  'joins in another order': by(
    'cat.META_CATEG_NAME',
    inner('seller', 'seller_country', 'cat', 'buyer', 'cal', 'buyer_country'),
  ),

  'derived: week': by('cal.WEEK_BEG_DT', innerStar),
  'derived: year and month, filtered': by(
    'cal.YEAR_BEG_DT, cal.MONTH_BEG_DT',
    innerStar,
    `cal.WEEK_BEG_DT >= '2013-03-01'`,
  ),
  'derived: by a key of two columns': by('cat.USER_DEFINED_FIELD1, cat.USER_DEFINED_FIELD3', innerStar),
  'derived: only in a filter': by(
    's.OPS_REGION',
    innerStar,
    `cat.USER_DEFINED_FIELD3 = 'Coins' AND cal.YEAR_BEG_DT = '2012-01-01'`,
  ),
  'derived: aggregated': by(
    's.LSTG_FORMAT_NAME',
    innerStar,
    '',
    'max(cal.WEEK_BEG_DT), count(DISTINCT cal.MONTH_BEG_DT)',
  ),

  'left out: every join': by('s.LSTG_FORMAT_NAME', sales),
  'left out: the accounts': by('cal.WEEK_BEG_DT, cat.META_CATEG_NAME', dated),
  'left out: the countries': by('buyer.ACCOUNT_COUNTRY', inner('buyer')),
  'left out: all but the sellers': by('seller_country.NAME', inner('seller', 'seller_country')),
  'a join on half of the key': by(
    'cat.META_CATEG_NAME',
    `${sales} JOIN KYLIN_CATEGORY_GROUPINGS AS cat ON s.LSTG_SITE_ID = cat.SITE_ID`,
    `s.PART_DT < '2012-02-01'`,
  ),
  'left out: a comma join': by('cal.MONTH_BEG_DT', `${sales}, KYLIN_CAL_DT AS cal`, 's.PART_DT = cal.CAL_DT'),
  'left out: a lookup table first': by(
    'cal.YEAR_BEG_DT',
    'KYLIN_CAL_DT AS cal JOIN KYLIN_SALES AS s ON cal.CAL_DT = s.PART_DT',
  ),

  'left joins: totals': `SELECT ${totals} FROM ${leftStar}`,
  'left joins: a snowflake': by('buyer_country.NAME, cat.META_CATEG_NAME', leftStar),
  'left joins: derived': by('cal.MONTH_BEG_DT, cat.USER_DEFINED_FIELD3', leftStar),
  'left joins: some left out': by('cat.CATEG_LVL2_NAME', left('cat')),
  'left joins: rows with no match': `SELECT ${totals} FROM ${left('seller', 'seller_country')} WHERE seller_country.NAME IS NULL`,

  'distinct: items': `SELECT ${items} FROM ${innerStar}`,
  'distinct: items by category': by('cat.META_CATEG_NAME', dated, '', `${items}, ${gmv}`),
  'distinct: items by a derived dimension': by('cal.MONTH_BEG_DT', innerStar, `s.LSTG_FORMAT_NAME = 'ABIN'`, items),
  'distinct: dimensions': by('s.OPS_REGION', innerStar, '', 'count(DISTINCT s.LEAF_CATEG_ID), uniqExact(s.PART_DT)'),
  'distinct: sellers, exactly': by('s.LSTG_FORMAT_NAME', innerStar, '', 'count(DISTINCT s.SELLER_ID)'),
  'distinct: sellers, by HyperLogLog': by('s.LSTG_FORMAT_NAME', innerStar, '', sellers),

  'top: sellers, exactly': `${by('s.SELLER_ID', innerStar, '', gmv)} ORDER BY gmv DESC, s.SELLER_ID LIMIT 20`,
  'top: sellers of a day, by the measure': by(
    's.PART_DT',
    innerStar,
    `s.PART_DT < '2012-02-01'`,
    `arraySort(${topSellers})`,
  ),
  'top: two categories of each region': `${by('s.OPS_REGION, cat.META_CATEG_NAME', dated)} ORDER BY gmv DESC, cat.META_CATEG_NAME LIMIT 2 BY s.OPS_REGION`,
  'top: a window over sums': by(
    'cal.MONTH_BEG_DT',
    dated,
    '',
    'rank() OVER (ORDER BY sum(s.PRICE) DESC), sum(count()) OVER (ORDER BY cal.MONTH_BEG_DT)',
  ),

  ROLLUP: `${by('cat.META_CATEG_NAME, cat.CATEG_LVL2_NAME', innerStar)} WITH ROLLUP`,
  CUBE: `${by('s.OPS_REGION, s.LSTG_FORMAT_NAME', innerStar, '', `${totals}, ${items}`)} WITH CUBE`,
  TOTALS: `${by('s.OPS_REGION', sales)} WITH TOTALS`,
  'GROUPING SETS': `SELECT cal.YEAR_BEG_DT, s.OPS_REGION, grouping(cal.YEAR_BEG_DT, s.OPS_REGION), ${totals} FROM ${dated}
    GROUP BY GROUPING SETS ((cal.YEAR_BEG_DT, s.OPS_REGION), (s.OPS_REGION), ())`,

  'subquery: an aggregate of aggregates': `SELECT max(gmv), min(n), count() FROM (${by('s.PART_DT', innerStar)})`,
  'subquery: that only joins and filters': `SELECT week, sum(price) FROM (SELECT cal.WEEK_BEG_DT AS week, s.PRICE AS price
    FROM ${dated} WHERE s.OPS_REGION = 'Shanghai') GROUP BY week`,
  'subquery: a share of the total': by(
    's.OPS_REGION',
    sales,
    '',
    'sum(s.PRICE) / (SELECT sum(PRICE) FROM KYLIN_SALES)',
  ),
  'subquery: IN, over a lookup table': by(
    's.OPS_REGION',
    sales,
    's.PART_DT IN (SELECT CAL_DT FROM KYLIN_CAL_DT WHERE DAY_OF_WEEK_ID = 2)',
  ),
  'subquery: two of them joined': `SELECT a.OPS_REGION, a.gmv - b.gmv FROM (${by('s.OPS_REGION', sales, 'toYear(s.PART_DT) = 2013')}) AS a
    JOIN (${by('s.OPS_REGION', sales, 'toYear(s.PART_DT) = 2012')}) AS b USING OPS_REGION`,
  'subquery: WITH': `WITH formats AS (${by('s.LSTG_FORMAT_NAME', innerStar)}) SELECT * FROM formats WHERE n > 1990`,
  'subquery: UNION ALL': `${by('s.OPS_REGION', innerStar)} UNION ALL ${by('buyer_country.NAME', innerStar)}`,
};

/** A t-digest depends on the order of its merges, in ClickHouse too. */
export const approximateQueries = {
  'percentiles: the median': `SELECT ${priceAt(0.5)} FROM ${innerStar}`,
  'percentiles: other levels': by('s.LSTG_FORMAT_NAME', innerStar, '', `${priceAt(0.75)}, ${priceAt(0.99)}`),
};

/** Each needs something that no cube holds. */
export const rawQueries = {
  'a column that is no measure': by('s.OPS_REGION', innerStar, '', 'sum(s.ITEM_COUNT)'),
  'another aggregate of a measure': by('s.OPS_REGION', innerStar, '', 'max(s.PRICE)'),
  'an average of a nullable column': by('s.OPS_REGION', innerStar, '', 'round(avg(s.PRICE), 6)'),
  'an exact median': `SELECT quantileExactLow(0.5)(s.PRICE) FROM ${innerStar}`,
  'a filter on a measure': by('s.OPS_REGION', innerStar, 's.PRICE > 50'),
  'a column that is no dimension': by('s.SLR_SEGMENT_CD', innerStar),
};
