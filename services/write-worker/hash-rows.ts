/** Hashes the rows of each insert as they arrive, so that a repeated insert is known whatever its format. */
import { randomUUID } from 'node:crypto';
import type { KernelProcess } from '#kernel';
import type { ResultColumn } from '#planner';
import { quoteIdentifier, type Setting, stringLiteral } from '#sql';

/** The kernel's views see an insert's settings, and our tables give this one no other meaning there. */
const tagSetting = 'insert_deduplication_token';

/** Tells apart the inserts of a statement, which start at these rows of its block. Each hash will be under its key. */
export function newTag(firstRows: readonly number[] = [0]): { setting: Setting; keys: string[] } {
  const id = randomUUID();
  return {
    setting: { name: tagSetting, value: stringLiteral([id, ...firstRows].join()) },
    keys: firstRows.map((row) => `${id},${row}`),
  };
}

const hashableWord =
  /^(U?Int\d+|Float\d+|(Fixed)?String|Date(32|Time|Time64)?|Decimal|UUID|Enum\d+|Bool|IPv\d|LowCardinality|Array|Map)$/;

/** `cityHash64` gives NULL for a NULL, and refuses some types. Any value can be written as bytes, but more slowly. */
function hashable({ name, type }: ResultColumn): string {
  const words = type.replace(/'(?:[^'\\]|\\.)*'/g, '').match(/[a-z]\w*/gi) ?? [];
  const column = quoteIdentifier(name);
  return words.every((word) => hashableWord.test(word)) ? column : `formatRow('RowBinary', ${column})`;
}

export function hashingObjects(
  database: string,
  source: string,
  columns: readonly ResultColumn[],
  settings: string,
): { table: string; statements: string[] } {
  const table = `${database}.hashes`;
  const structure = '(__tag String, __hash UInt64)';
  const ofRow = `cityHash64(toUInt64(rowNumberInBlock() - __first), ${columns.map(hashable).join(', ')})`;
  const statements = [
    `CREATE TABLE ${table} ${structure} ENGINE = Memory`,
    `CREATE MATERIALIZED VIEW ${database}.hashing TO ${table} ${structure}
     AS WITH splitByChar(',', getSetting('${tagSetting}')) AS __fields,
       roundDown(rowNumberInBlock(), CAST(arrayPopFront(__fields), 'Array(UInt64)')) AS __first
     SELECT concat(__fields[1], ',', toString(__first)) AS __tag, sum(${ofRow}) AS __hash
     FROM ${source} GROUP BY __first SETTINGS ${settings}`,
  ];
  return { table, statements };
}

/** By key. */
export async function hashesIn(process: KernelProcess, table: string): Promise<Map<string, string>> {
  const rows = await process.rows(`SELECT __tag, sum(__hash) FROM ${table} GROUP BY __tag`);
  return new Map(rows.map(([tag = '', hash = '']) => [tag, hash]));
}
