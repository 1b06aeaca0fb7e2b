/** The Star Schema Benchmark's tables (O'Neil, O'Neil and Chen, 2009), as a star and as one flat table. */

const word = 'LowCardinality(String)';

const party = (prefix: string, key: string) =>
  `${prefix}_${key} UInt32, ${prefix}_name String, ${prefix}_address String, ${prefix}_city ${word},
  ${prefix}_nation ${word}, ${prefix}_region ${word}, ${prefix}_phone String`;

/** Money is in cents. The key of a date is the date itself. */
export const starTables = {
  date: {
    key: 'd_datekey',
    columns: `d_datekey Date, d_date String, d_dayofweek ${word}, d_month ${word}, d_year UInt16, d_yearmonthnum UInt32,
      d_yearmonth ${word}, d_daynuminweek UInt8, d_daynuminmonth UInt8, d_daynuminyear UInt16, d_monthnuminyear UInt8,
      d_weeknuminyear UInt8, d_sellingseason ${word}, d_lastdayinweekfl UInt8, d_lastdayinmonthfl UInt8,
      d_holidayfl UInt8, d_weekdayfl UInt8`,
  },
  customer: { key: 'c_custkey', columns: `${party('c', 'custkey')}, c_mktsegment ${word}` },
  supplier: { key: 's_suppkey', columns: party('s', 'suppkey') },
  part: {
    key: 'p_partkey',
    columns: `p_partkey UInt32, p_name String, p_mfgr ${word}, p_category ${word}, p_brand1 ${word}, p_color ${word},
      p_type ${word}, p_size UInt8, p_container ${word}`,
  },
  lineorder: {
    key: '(lo_orderdate, lo_orderkey)',
    columns: `lo_orderkey UInt64, lo_linenumber UInt8, lo_custkey UInt32, lo_partkey UInt32, lo_suppkey UInt32,
      lo_orderdate Date, lo_orderpriority ${word}, lo_shippriority UInt8, lo_quantity UInt8, lo_extendedprice UInt32,
      lo_ordtotalprice UInt32, lo_discount UInt8, lo_revenue UInt32, lo_supplycost UInt32, lo_tax UInt8,
      lo_commitdate Date, lo_shipmode ${word}`,
  },
};

export type StarTable = keyof typeof starTables;
export type Lookup = Exclude<StarTable, 'lineorder'>;

export const tableNames = Object.keys(starTables) as StarTable[];

const foreignKeys: Record<Lookup, string> = {
  date: 'lo_orderdate',
  customer: 'lo_custkey',
  supplier: 'lo_suppkey',
  part: 'lo_partkey',
};

export const joinCondition = (table: Lookup) => `${foreignKeys[table]} = ${starTables[table].key}`;

export const joined = (tables: readonly Lookup[]) =>
  ['lineorder', ...tables.map((table) => `${table} ON ${joinCondition(table)}`)].join(' JOIN ');

const definitions = tableNames.flatMap((table) => starTables[table].columns.split(/,\s+/));

/** Columns that no query reads are left out, which spares the load and makes no difference to a column store's scan. */
const flatNames = `lo_orderdate lo_quantity lo_extendedprice lo_discount lo_revenue lo_supplycost d_year d_yearmonthnum
  d_yearmonth d_weeknuminyear c_city c_nation c_region s_city s_nation s_region p_mfgr p_category p_brand1`.split(
  /\s+/,
);

export const flatTable = {
  name: 'lineorder_flat',
  key: 'lo_orderdate',
  columns: flatNames.map((name) => definitions.find((it) => it.startsWith(`${name} `))).join(', '),
};

export const flatRows = `SELECT ${flatNames.join(', ')} FROM ${joined(['date', 'customer', 'supplier', 'part'])}`;
