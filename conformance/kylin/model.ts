/** Apache Kylin's sample model and cube, `kylin_sales_cube`, in Cubehouse's DDL. */

const lookups = {
  cal: 'KYLIN_CAL_DT AS cal ON s.PART_DT = cal.CAL_DT',
  cat: 'KYLIN_CATEGORY_GROUPINGS AS cat ON s.LEAF_CATEG_ID = cat.LEAF_CATEG_ID AND s.LSTG_SITE_ID = cat.SITE_ID',
  buyer: 'KYLIN_ACCOUNT AS buyer ON s.BUYER_ID = buyer.ACCOUNT_ID',
  seller: 'KYLIN_ACCOUNT AS seller ON s.SELLER_ID = seller.ACCOUNT_ID',
  buyer_country: 'KYLIN_COUNTRY AS buyer_country ON buyer.ACCOUNT_COUNTRY = buyer_country.COUNTRY',
  seller_country: 'KYLIN_COUNTRY AS seller_country ON seller.ACCOUNT_COUNTRY = seller_country.COUNTRY',
};

type Lookup = keyof typeof lookups;

const joinedBy =
  (type: string) =>
  (...names: Lookup[]) =>
    ['KYLIN_SALES AS s', ...names.map((name) => `${type} JOIN ${lookups[name]}`)].join(' ');

export const [inner, left] = [joinedBy('INNER'), joinedBy('LEFT')];

const allLookups = Object.keys(lookups) as Lookup[];
export const [innerStar, leftStar] = [inner(...allLookups), left(...allLookups)];

const categories = 'cat.META_CATEG_NAME, cat.CATEG_LVL2_NAME, cat.CATEG_LVL3_NAME';
const levels = 'buyer.ACCOUNT_BUYER_LEVEL, seller.ACCOUNT_SELLER_LEVEL';
const derived = 'cal.YEAR_BEG_DT, cal.MONTH_BEG_DT, cal.WEEK_BEG_DT, cat.USER_DEFINED_FIELD1, cat.USER_DEFINED_FIELD3';
const grouped = `s.PART_DT, s.LEAF_CATEG_ID, ${categories}, ${levels}, buyer.ACCOUNT_COUNTRY, seller.ACCOUNT_COUNTRY,
  buyer_country.NAME, seller_country.NAME, s.LSTG_FORMAT_NAME, s.LSTG_SITE_ID, s.OPS_USER_ID, s.OPS_REGION`;
const rowKey = `s.BUYER_ID, s.SELLER_ID, s.TRANS_ID, ${grouped}`;

/** Kylin's approximate measures, as ClickHouse spells them. A weight must be a whole number. */
export const sellers = 'uniqHLL12(s.SELLER_ID)';
export const topSellers = 'topKWeighted(100)(s.SELLER_ID, toUInt64(s.PRICE * 10000))';
export const priceAt = (level: number) => `quantileTDigest(${level})(toFloat64(s.PRICE))`;

const select = (star: string) => `SELECT ${rowKey}, ${derived},
    sum(s.PRICE), sum(buyer.ACCOUNT_BUYER_LEVEL), sum(seller.ACCOUNT_SELLER_LEVEL), count(),
    ${sellers}, ${topSellers}, uniqExact(s.ITEM_ID), ${priceAt(0.5)}
  FROM ${star} GROUP BY ${rowKey}, ${derived}`;

export const cubes = {
  kylin_sales_cube: `DERIVED (${derived})
    GROUP (${grouped})
      MANDATORY (s.PART_DT)
      HIERARCHY (${categories}, s.LEAF_CATEG_ID)
      JOINT (buyer.ACCOUNT_COUNTRY, buyer_country.NAME) JOINT (seller.ACCOUNT_COUNTRY, seller_country.NAME)
      JOINT (${levels}) JOINT (s.LSTG_FORMAT_NAME, s.LSTG_SITE_ID) JOINT (s.OPS_USER_ID, s.OPS_REGION)
    ORDER BY (${rowKey})
    AS ${select(innerStar)}`,
  // The same over left joins, as Kylin's own tests also have it. Its cuboids are left to Cubehouse.
  kylin_sales_left: `DERIVED (${derived}) ORDER BY (s.PART_DT) AS ${select(leftStar)}`,
};
