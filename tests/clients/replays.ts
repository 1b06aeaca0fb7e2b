/** The kinds of statement that tools send, shortened. Each runs in the database `bi`. */

export const setup = [
  `CREATE TABLE orders (id UInt64, at DateTime('UTC'), ms DateTime64(3), city LowCardinality(String) COMMENT 'Where',
    price Decimal(10, 2) DEFAULT 1, note Nullable(String), tags Map(String, String))
    ENGINE = MergeTree PARTITION BY toYYYYMM(at) ORDER BY (city, id) COMMENT 'Sales'`,
  `INSERT INTO orders SELECT number, 1700000000 + number * 977, 1700000000 + number * 977, ['Oslo', 'Åre', 'Lima'][number % 3 + 1],
    number / 4, nullIf(toString(number % 5), '0'), map('k' || toString(number % 2), 'v') FROM numbers(3000)`,
];

export const jdbc = [
  'SELECT currentUser() AS user, timezone() AS timezone, version() AS version LIMIT 1',
  "SELECT toUInt8(ifnull((select value from system.settings where name = 'readonly'), '0')) AS readonly",
  'SELECT 1 FORMAT TabSeparated',
  'DESCRIBE TABLE orders FORMAT TSKV',
  "SELECT name AS TABLE_SCHEM, '' AS TABLE_CATALOG FROM system.databases WHERE name LIKE 'b%' ORDER BY name",
  `SELECT t.database AS TABLE_SCHEM, t.name AS TABLE_NAME, if(t.is_temporary = 1, concat('Temporary', t.engine), t.engine) AS TABLE_TYPE,
    t.comment AS REMARKS, CAST(null as Nullable(String)) AS TYPE_CAT, d.engine AS TYPE_SCHEM
    FROM system.tables t JOIN system.databases d ON system.tables.database = system.databases.name
    WHERE t.database LIKE 'bi' AND t.name LIKE '%' AND NOT t.engine LIKE 'System%'`,
  `SELECT table AS TABLE_NAME, name AS COLUMN_NAME, system.columns.type AS TYPE_NAME, toInt32(IF (numeric_scale == 0, NULL, numeric_scale)) AS DIGITS,
    toInt32(numeric_precision_radix), toInt32(position(type, 'Nullable(') >= 1 ?1 : 0) AS NULLABLE, system.columns.comment,
    system.columns.default_expression, character_octet_length::Nullable(Int32), toInt32(system.columns.position) AS ORDINAL
    FROM system.columns WHERE database LIKE 'bi' AND table LIKE 'orders' AND name LIKE '%' ORDER BY TABLE_NAME, ORDINAL`,
  `SELECT system.tables.name, trim(c.1) AS COLUMN_NAME, CAST(c.2 AS Int16) FROM system.tables
    ARRAY JOIN arrayZip(splitByChar(',', primary_key), arrayEnumerate(splitByChar(',', primary_key))) as c
    WHERE system.tables.primary_key <> '' AND system.tables.database ILIKE 'BI' ORDER BY COLUMN_NAME`,
  `SELECT name, CAST(attrs.c2 AS Nullable(Int32)) AS PRECISION, CAST(not(dt.case_insensitive) AS Boolean), if(empty(alias_to), name, alias_to)
    FROM system.data_type_families dt LEFT JOIN (SELECT * FROM VALUES (('Int8', 3), ('UInt64', 20))) as attrs ON (dt.name = attrs.c1) ORDER BY name`,
  "SELECT name, concat(description, '(', origin, ')') FROM system.functions WHERE name LIKE 'toStartOfD%' ORDER BY name",
  "SELECT '' AS PROCEDURE_NAME, CAST(0 as Int16) AS PROCEDURE_TYPE LIMIT 0",
  'SELECT * FROM orders ORDER BY id',
];

export const metabase = [
  "SELECT value='1' FROM system.settings WHERE name='cloud_mode'",
  "SELECT count(*) > 0 FROM system.databases WHERE name = 'bi'",
  "WITH s AS (SELECT version() AS ver, splitByChar('.', ver) AS verSplit) SELECT s.ver, toInt32(verSplit[1]), toInt32(verSplit[2]) FROM s",
  'SET ROLE NONE;',
  'SELECT TRUE AS `_` FROM `bi`.`orders` WHERE 1 <> 1 LIMIT 0',
  `-- Metabase:: userID: 1 queryType: MBQL
    SELECT toStartOfMonth(toTimeZone(\`bi\`.\`orders\`.\`at\`, 'Europe/Oslo')) AS \`at\`, COUNT(*) AS \`count\`, medianExact(\`bi\`.\`orders\`.\`price\`)
    FROM \`bi\`.\`orders\` WHERE \`positionCaseInsensitiveUTF8\`(\`bi\`.\`orders\`.\`city\`, 'å') > 0
    AND \`bi\`.\`orders\`.\`ms\` >= parseDateTime64BestEffort('2023-11-20 00:00:00.000Z', 3, 'UTC')
    GROUP BY toStartOfMonth(toTimeZone(\`bi\`.\`orders\`.\`at\`, 'Europe/Oslo')) ORDER BY 1 ASC`,
];

export const odbc = [
  "SELECT CAST(name, 'Nullable(String)') AS TABLE_CAT, CAST(NULL, 'Nullable(String)') AS TABLE_SCHEM FROM system.databases WHERE name = 'bi'",
  `SELECT CAST(database, 'Nullable(String)') AS TABLE_CAT, CAST(name, 'Nullable(String)') AS TABLE_NAME, CAST('TABLE', 'Nullable(String)') AS TABLE_TYPE
    FROM system.tables WHERE (1 == 1) AND isNotNull(TABLE_CAT) AND coalesce(TABLE_CAT, '') LIKE 'bi'
    AND (1 == 0 OR coalesce(TABLE_TYPE, '') LIKE 'TABLE') ORDER BY TABLE_TYPE, TABLE_CAT, TABLE_NAME`,
  `SELECT cast(database, 'Nullable(String)') AS TABLE_CAT, cast(table, 'String') AS TABLE_NAME, cast(name, 'String') AS COLUMN_NAME,
    cast(type, 'String') AS TYPE_NAME, cast(position, 'Int32') AS ORDINAL_POSITION FROM system.columns
    WHERE (1 == 1) AND coalesce(TABLE_CAT, '') == 'bi' AND TABLE_NAME LIKE 'orders' ORDER BY TABLE_CAT, TABLE_NAME, ORDINAL_POSITION`,
  "SELECT * FROM (SELECT cast('Int8', 'String') AS TYPE_NAME, cast(-6, 'Int16') AS DATA_TYPE UNION ALL SELECT cast('Date', 'String'), cast(91, 'Int16')) ORDER BY DATA_TYPE",
  'SELECT 1 WHERE 0',
  // Tableau
  `SELECT \`orders\`.\`city\` AS \`city\`, SUM(\`orders\`.\`price\`) AS \`sum_price_ok\`, toYear(\`orders\`.\`at\`) AS \`yr_at_ok\` FROM \`bi\`.\`orders\` \`orders\`
    INNER JOIN (SELECT \`city\`, COUNT(1) AS \`x_measure__0\` FROM \`orders\` GROUP BY \`city\` ORDER BY 2 DESC, 1 LIMIT 2) \`t0\` ON (\`orders\`.\`city\` = \`t0\`.\`city\`)
    GROUP BY 1, 3 HAVING (COUNT(1) > 0) ORDER BY 1, 3`,
  // Excel's Power Query
  'select `id`, `at`, `city`, CAST(`note` AS String) as `C1` from `bi`.`orders` where `price` > 700 and `note` is not null order by `id` limit 1000',
];

export const superset = [
  'SELECT currentDatabase()',
  'SHOW TABLES FROM bi',
  'EXISTS TABLE bi.orders',
  'EXISTS DATABASE bi',
  'DESCRIBE TABLE bi.orders',
  "SELECT engine, engine_full, comment FROM system.tables WHERE database = 'bi' AND name = 'orders'",
  'SELECT * FROM (SELECT city, price FROM orders) AS virtual_table LIMIT 0',
  'SELECT toDateTime(intDiv(toUInt32(toDateTime(at)), 300)*300) AS t, toMonday(toDateTime(at)) AS w, count(*) FROM orders GROUP BY t, w ORDER BY t LIMIT 10000',
];

export const grafana = [
  'SELECT notEmpty(displayName()), version(), revision(), timezone()',
  'SHOW TABLES FROM "bi"',
  'DESC TABLE "bi"."orders"',
  "SELECT name, type, table FROM system.columns WHERE database IN ('bi') ORDER BY name",
  "SELECT name, is_aggregate, case_insensitive, alias_to, origin, description, syntax, arguments, returned_value, examples, categories FROM system.functions WHERE name = 'lttb'",
  'SELECT DISTINCT arrayJoin(mapKeys("tags")) AS keys FROM "bi"."orders" ORDER BY keys LIMIT 1000',
  `SELECT toStartOfInterval(toDateTime(at), INTERVAL 3600 second) AS time, city, count() FROM "bi"."orders"
    WHERE ( at >= toDateTime(1700100000) AND at <= toDateTime(1700900000) ) GROUP BY city, time ORDER BY time, city LIMIT 1000`,
  `SELECT toStartOfInterval(toDateTime64(ms, 3), INTERVAL 500 millisecond) AS time, price - lagInFrame(price) OVER w FROM orders
    WHERE ms >= fromUnixTimestamp64Milli(1700100000000) WINDOW w AS (ORDER BY id) ORDER BY time LIMIT 20`,
  "SELECT city, count() FROM orders GROUP BY city ORDER BY city settings additional_table_filters={'orders' : ' city != \\'Oslo\\' '}",
];

const relations = `with mv_sources as (
    select name as mv_name, database as mv_database, any(as_select) as mv_sql,
      any(replaceRegexpOne(create_table_query, '.*TO\\\\s+([^\\\\s(]+).*', '\\\\1')) as target
    from system.tables where engine = 'MaterializedView' and create_table_query like '%TO %' group by mv_name, mv_database)
  select t.name as name, t.database as schema, multiIf(t.engine = 'MaterializedView', 'mv', t.engine = 'View', 'view', 'table') as type,
    db.engine as db_engine, groupArrayIf(map('name', mv_sources.mv_name, 'sql', mv_sources.mv_sql), mv_sources.mv_name != '') as mvs
  from system.tables as t join system.databases as db on t.database = db.name
  left join mv_sources on mv_sources.target = concat(t.database, '.', t.name)
  where schema = 'marts' group by name, schema, type, db_engine order by name`;
const model = (name: string, rows: string) => [
  `/* {"app": "dbt"} */ create table \`marts\`.\`${name}\` engine = MergeTree() order by (id) partition by (city)
    SETTINGS replicated_deduplication_window=0 empty as (${rows})`,
  `insert into \`marts\`.\`${name}\` ("id", "city", "price") ${rows}`,
];

/** A table built twice, an incremental model of each strategy, a view and a materialized view. */
export const dbt = [
  'EXISTS DATABASE `marts`',
  'CREATE DATABASE IF NOT EXISTS `marts`',
  'SELECT engine FROM system.databases WHERE name = database()',
  "SELECT value, readonly FROM system.settings WHERE name = 'allow_nondeterministic_mutations'",
  'SET allow_nondeterministic_mutations = 1',
  ...model('sales__dbt_tmp', 'select id, city, price from bi.orders where id < 100'),
  'rename table `marts`.`sales__dbt_tmp` to `marts`.`sales`',
  ...model('sales__dbt_backup', 'select id, city, price from bi.orders where id < 200'),
  'EXCHANGE TABLES `marts`.`sales__dbt_backup` AND `marts`.`sales`',
  'drop table if exists `marts`.`sales__dbt_backup` SYNC',
  ...model(
    'new_data',
    "select id, city, price * 2 as price from bi.orders where id between 150 and 300 and city != 'Lima'",
  ),
  'delete from `marts`.`sales` where (id) in (select id from `marts`.`new_data`)',
  'insert into `marts`.`sales` select "id", "city", "price" from `marts`.`new_data`',
  'select city, count(), sum(price) from marts.sales group by city order by city',
  "select distinct partition_id from system.parts where active and database = 'marts' and table = 'new_data' order by 1",
  "alter table `marts`.`sales` replace partition 'Oslo' from `marts`.`new_data`",
  'alter table `marts`.`sales` add column `channel` String',
  "alter table `marts`.`sales` modify comment $dbt_comment_literal_block$It's sales$dbt_comment_literal_block$",
  'create or replace view `marts`.`by_city` as (select city, count() as n, sum(price) as total from marts.sales group by city)',
  'create materialized view if not exists `marts`.`sales_mv` to `marts`.`new_data` as select id, city, price from marts.sales',
  'alter table `marts`.`sales_mv` modify query select id, city, price from marts.sales where id > 0',
  relations,
  `select columns.table, nullIf(tables.comment, ''), columns.name, columns.position, columns.type, null as owner from system.columns as columns
    join system.tables as tables on tables.database = columns.database and tables.name = columns.table
    where columns.database = 'marts' order by columns.table, columns.position`,
  'select * from marts.by_city order by city',
];

/** What clickhouse-client asks when it starts at a terminal. The answers describe the server. */
export const terminal = [
  "SELECT * FROM viewIfPermitted(SELECT message FROM system.warnings ELSE null('message String'))",
  `SELECT DISTINCT arrayJoin(extractAll(name, '[\\\\w_]{2,}')) AS res FROM (${[
    ...[
      'functions',
      'table_engines',
      'formats',
      'table_functions',
      'data_type_families',
      'merge_tree_settings',
      'settings',
    ].map((table) => `SELECT name FROM system.${table}`),
    'SELECT cluster FROM system.clusters',
    'SELECT macro FROM system.macros',
    'SELECT policy_name FROM system.storage_policies',
    'SELECT concat(func.name, comb.name) FROM system.functions AS func CROSS JOIN system.aggregate_function_combinators AS comb WHERE is_aggregate',
    ...['databases', 'tables', 'dictionaries', 'columns'].map(
      (table) => `SELECT DISTINCT name FROM system.${table} LIMIT 10000`,
    ),
  ]
    .map((select) => `SELECT * FROM viewIfPermitted(${select} ELSE null('name String'))`)
    .join(' UNION ALL ')}) WHERE notEmpty(res)`,
];
