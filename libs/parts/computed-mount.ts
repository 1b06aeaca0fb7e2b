/** Computed rows for a statement of the kernel's: a scratch file, in a union with the table's parts. */
import { writeFile } from 'node:fs/promises';
import { present } from '#common';
import { quotePath, scalarAt, scalarType } from '#kernel';
import { printTableSource, quoteIdentifier, quoteString } from '#sql';
import type { ComputedResults } from './computed-results.ts';
import { permissive } from './local-definition.ts';
import type { Mount } from './mounting.ts';
import type { QueryUses } from './query-uses.ts';
import { localDatabase, type TableScan } from './schema.ts';

/** The table's computed rows in the RowBinary format, in which columns of any type can be joined end to end. */
export interface ComputedFile {
  readonly table: TableScan;
  readonly structure: string;
  /** Those that the statement may read. Only their blocks are in the cache. */
  readonly columns: readonly string[];
  readonly data: Buffer;
}

export async function computedFile(
  results: ComputedResults,
  table: TableScan,
  uses: QueryUses,
  signal?: AbortSignal,
): Promise<ComputedFile> {
  const used = uses.columnsOf(table);
  // Small columns are there in any case, so that most queries share one result.
  const held = table.schema.columns.filter(({ name, type }, at) => at === 0 || used.has(name) || scalarType(type));
  const values = held.map(({ name, type }) => `CAST(${quoteIdentifier(name)}, ${quoteString(type)})`);
  const rows = (await results.of(table, [`formatRowNoNewline('RowBinary', ${values.join(', ')})`], signal))
    .flatMap(({ blocks }) => blocks.map(([column]) => present(column)))
    .map((column) => Array.from(column.values as Uint32Array, (_, row) => scalarAt(column, row)).join(''));
  return {
    table,
    structure: held.map(({ name, type }) => `${quoteIdentifier(name)} ${type}`).join(', '),
    columns: held.flatMap(({ name }) => (used.has(name) ? quoteIdentifier(name) : [])),
    data: Buffer.from(rows.join(''), 'latin1'),
  };
}

/** Releases the mount if it fails. */
export async function withComputedFile(
  mount: Mount,
  { table, structure, columns, data }: ComputedFile,
): Promise<Mount> {
  if (data.length === 0) return mount;
  const file = mount.process.scratchFile();
  const release = () => {
    file.remove();
    mount.release();
  };
  await writeFile(file.path, data).catch((error) => {
    release();
    throw error;
  });
  const stored = printTableSource({ kind: 'table', database: localDatabase(table), name: table.name });
  const select = `SELECT ${columns.join(', ') || '1'} FROM`;
  const union = `(${select} ${stored} UNION ALL ${select} file(${quotePath(file.path)}, RowBinary, ${quoteString(structure)}))`;
  const named = (after: string) =>
    `${union}${after.startsWith(' AS ') ? '' : ` AS ${quoteIdentifier(table.name)}`}${after}`;
  return {
    ...mount,
    settings: [...permissive.filter(({ name }) => name.endsWith('_types')), ...mount.settings],
    localize(sql) {
      const [head, ...rest] = sql.split(stored);
      return mount.localize(
        head + rest.map((after) => (after.startsWith('.') ? stored + after : named(after))).join(''),
      );
    },
    release,
  };
}
