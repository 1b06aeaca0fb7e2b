/** TPC-H's queries, as ClickBench's repository spells them, over the tables that dbgen writes. */
import { readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { Pair } from './pair.ts';
import type { Report } from './report.ts';
import type { Target } from './target.ts';

const money = 'Decimal(15, 2)';

/** The first column is each table's key. */
const tables = {
  region: 'r_regionkey Int32, r_name String, r_comment String',
  nation: 'n_nationkey Int32, n_name String, n_regionkey Int32, n_comment String',
  part: `p_partkey Int32, p_name String, p_mfgr String, p_brand String, p_type String, p_size Int32,
    p_container String, p_retailprice ${money}, p_comment String`,
  supplier: `s_suppkey Int32, s_name String, s_address String, s_nationkey Int32, s_phone String, s_acctbal ${money},
    s_comment String`,
  partsupp: `ps_partkey Int32, ps_suppkey Int32, ps_availqty Int32, ps_supplycost ${money}, ps_comment String`,
  customer: `c_custkey Int32, c_name String, c_address String, c_nationkey Int32, c_phone String, c_acctbal ${money},
    c_mktsegment String, c_comment String`,
  orders: `o_orderkey Int32, o_custkey Int32, o_orderstatus String, o_totalprice ${money}, o_orderdate Date,
    o_orderpriority String, o_clerk String, o_shippriority Int32, o_comment String`,
  lineitem: `l_orderkey Int32, l_partkey Int32, l_suppkey Int32, l_linenumber Int32, l_quantity ${money},
    l_extendedprice ${money}, l_discount ${money}, l_tax ${money}, l_returnflag String, l_linestatus String,
    l_shipdate Date, l_commitdate Date, l_receiptdate Date, l_shipinstruct String, l_shipmode String, l_comment String`,
};

const dbgenSettings = `SETTINGS format_csv_delimiter = '|', input_format_csv_trim_whitespaces = 0`;

export async function runTpch(target: Target, report: Report, folder: string, { data }: { data: string }) {
  await Pair.with(target, { join_use_nulls: '1' }, async (pair) => {
    for (const [name, columns] of Object.entries(tables)) {
      const create = `CREATE TABLE ${name} (${columns}) ENGINE = MergeTree ORDER BY ${columns.split(' ')[0]}`;
      await pair.load(name, create, resolve(data, `${name}.tbl*`), `CSV, '${columns}'`, dbgenSettings);
    }
    await pair.compareAll(report, await readFile(join(folder, 'versions/queries/tpch.sql'), 'latin1'));
  });
}
