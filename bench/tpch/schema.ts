/** TPC-H's tables, each sorted by its primary key. */

const money = 'Decimal(15, 2)';

export const tpchTables = {
  region: { key: 'r_regionkey', columns: 'r_regionkey Int32, r_name String, r_comment String' },
  nation: { key: 'n_nationkey', columns: 'n_nationkey Int32, n_name String, n_regionkey Int32, n_comment String' },
  part: {
    key: 'p_partkey',
    columns: `p_partkey Int32, p_name String, p_mfgr String, p_brand String, p_type String, p_size Int32,
      p_container String, p_retailprice ${money}, p_comment String`,
  },
  supplier: {
    key: 's_suppkey',
    columns: `s_suppkey Int32, s_name String, s_address String, s_nationkey Int32, s_phone String, s_acctbal ${money},
      s_comment String`,
  },
  partsupp: {
    key: '(ps_partkey, ps_suppkey)',
    columns: `ps_partkey Int32, ps_suppkey Int32, ps_availqty Int32, ps_supplycost ${money}, ps_comment String`,
  },
  customer: {
    key: 'c_custkey',
    columns: `c_custkey Int32, c_name String, c_address String, c_nationkey Int32, c_phone String, c_acctbal ${money},
      c_mktsegment String, c_comment String`,
  },
  orders: {
    key: 'o_orderkey',
    columns: `o_orderkey Int32, o_custkey Int32, o_orderstatus String, o_totalprice ${money}, o_orderdate Date,
      o_orderpriority String, o_clerk String, o_shippriority Int32, o_comment String`,
  },
  lineitem: {
    key: '(l_orderkey, l_linenumber)',
    columns: `l_orderkey Int32, l_partkey Int32, l_suppkey Int32, l_linenumber Int32, l_quantity ${money},
      l_extendedprice ${money}, l_discount ${money}, l_tax ${money}, l_returnflag String, l_linestatus String,
      l_shipdate Date, l_commitdate Date, l_receiptdate Date, l_shipinstruct String, l_shipmode String, l_comment String`,
  },
};

export type TpchTable = keyof typeof tpchTables;

/** Q13 counts the matches of an outer join. */
export const tpchSettings = { join_use_nulls: '1' };

/** Within a copy of ClickHouse/ClickBench. */
export const tpchQueriesPath = 'versions/queries/tpch.sql';
