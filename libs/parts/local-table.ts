import { link, mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Part } from '#catalog';
import { present } from '#common';
import type { KernelProcess } from '#kernel';
import {
  fromByteString,
  integerLiteral,
  printTableDefinition,
  quoteIdentifier,
  quoteString,
  type TableDefinition,
} from '#sql';
import { definitionOf, namesIn, type TableScan } from './schema.ts';

/** The stored definition has passed the checks that its author left on, and already has its final types. */
const permissive = Object.entries({
  allow_suspicious_low_cardinality_types: 1,
  allow_suspicious_fixed_string_types: 1,
  allow_suspicious_variant_types: 1,
  allow_suspicious_primary_key: 1,
  allow_suspicious_codecs: 1,
  allow_experimental_codecs: 1,
  allow_experimental_nullable_tuple_type: 1,
  allow_minmax_index_for_json: 1,
  flatten_nested: 0,
}).map(([name, value]) => ({ name, value: integerLiteral(value) }));

function localDefinition({ schema }: TableScan): TableDefinition {
  const definition = definitionOf(schema);
  const floats = new Set(schema.columns.filter(({ type }) => type.includes('Float')).map(({ name }) => name));
  // The kernel's minmax index skips NaN, and so drops rows from `x != 1`. An index may be left out; a row may not.
  const indexes = definition.indexes.filter(
    ({ type, expr }) => !/^minmax/i.test(type) || !namesIn(expr).some((name) => floats.has(name)),
  );
  return { ...definition, indexes, settings: [...definition.settings, ...permissive] };
}

/** A MergeTree table in the kernel, alone in its database, with the schema of one of ours. */
export class LocalTable {
  readonly process: KernelProcess;
  readonly database: string;
  /** Qualified and quoted. */
  readonly name: string;
  readonly #directory: string;
  #attachments = 0;

  static async create(process: KernelProcess, database: string, table: TableScan): Promise<LocalTable> {
    const name = `${database}.${quoteIdentifier(table.name)}`;
    const [row] = await process.rows(
      `CREATE DATABASE IF NOT EXISTS ${database} ENGINE = Atomic;
       CREATE TABLE IF NOT EXISTS ${name} ${printTableDefinition(localDefinition(table))};
       SELECT data_paths[1] FROM system.tables WHERE database = '${database}'`,
    );
    return new LocalTable(process, database, name, fromByteString(present(row?.[0])));
  }

  private constructor(process: KernelProcess, database: string, name: string, directory: string) {
    this.process = process;
    this.database = database;
    this.name = name;
    this.#directory = directory;
  }

  /** Attaches the part whose files `fill` provides, and returns the name that the kernel gave it. */
  async attach(part: Part, fill: (directory: string) => Promise<void>): Promise<string> {
    const block = ++this.#attachments;
    const name = `${part.partitionId}_${block}_${block}_0`;
    const directory = join(this.#directory, 'detached', name);
    await mkdir(directory, { recursive: true });
    try {
      await fill(directory);
      const [row] = await this.process.rows(
        `ALTER TABLE ${this.name} ATTACH PART ${quoteString(name)} SETTINGS alter_partition_verbose_result = 1`,
      );
      return present(row?.[2]);
    } catch (error) {
      await rm(directory, { recursive: true, force: true });
      throw error;
    }
  }

  async dropPart(name: string): Promise<void> {
    await this.process.run(`ALTER TABLE ${this.name} DROP PART ${quoteString(name)}`);
  }

  async drop(): Promise<void> {
    await this.process.run(`DROP DATABASE IF EXISTS ${this.database} SYNC`);
  }
}

export async function linkFiles(from: string, to: string): Promise<void> {
  await Promise.all((await readdir(from)).map((name) => link(join(from, name), join(to, name))));
}
