import { writeFileSync } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Part } from '#catalog';
import { memoizeAsync, present } from '#common';
import type { KernelProcess } from '#kernel';
import { fromByteString, printTableDefinition, quoteIdentifier, quoteString } from '#sql';
import { type LocalPurpose, localDefinition } from './local-definition.ts';
import { escapedName, type TableScan } from './schema.ts';

export interface Attachment {
  readonly part: Part;
  /** Provides the part's files. */
  fill(directory: string): Promise<void> | void;
}

const roots = new WeakMap<KernelProcess, Promise<string>>();

/** A MergeTree table in the kernel, alone in its database, with the schema of one of ours. */
export class LocalTable {
  readonly process: KernelProcess;
  readonly database: string;
  /** Qualified and quoted. */
  readonly name: string;
  readonly #directory: string;
  #attachments = 0;

  static async create(
    process: KernelProcess,
    database: string,
    table: TableScan,
    purpose: LocalPurpose = {},
  ): Promise<LocalTable> {
    const name = `${database}.${quoteIdentifier(table.name)}`;
    const root = await memoizeAsync(roots, process, async () => {
      const [row] = await process.rows("SELECT path FROM system.disks WHERE name = 'default'");
      return fromByteString(present(row?.[0]));
    });
    // A database of this engine writes no metadata, and names its folders after its tables.
    await process.run(
      `CREATE DATABASE IF NOT EXISTS ${database} ENGINE = Memory;
       CREATE TABLE IF NOT EXISTS ${name} ${printTableDefinition(localDefinition(table.schema, purpose))}`,
    );
    return new LocalTable(process, database, name, join(root, 'data', database, escapedName(table.name)));
  }

  private constructor(process: KernelProcess, database: string, name: string, directory: string) {
    this.process = process;
    this.database = database;
    this.name = name;
    this.#directory = directory;
  }

  /**
   * In the order given, and in one statement. Returns the names that the kernel gave them. Calls must not overlap. After
   * a failure, some may be attached.
   */
  async attachAll(attachments: readonly Attachment[]): Promise<string[]> {
    const detached = join(this.#directory, 'detached');
    const staged: string[] = [];
    try {
      for (const attachment of attachments) {
        const block = ++this.#attachments;
        // FINAL reads a part above level 0 without folding, where no other part overlaps it.
        const name = `${attachment.part.partitionId}_${block}_${block}_${attachment.part.isFolded ? 1 : 0}`;
        staged.push(name);
        await mkdir(join(detached, name), { recursive: true });
        await attachment.fill(join(detached, name));
        // Queries see it as `_part_uuid`.
        writeFileSync(join(detached, name, 'uuid.txt'), attachment.part.id, { flag: 'wx' });
      }
      const rows = await this.process.rows(
        `ALTER TABLE ${this.name} ATTACH PARTITION ALL SETTINGS alter_partition_verbose_result = 1`,
      );
      const names = new Map(rows.map((row) => [row[3], row[2]]));
      return staged.map((name) => present(names.get(name)));
    } catch (error) {
      await rm(detached, { recursive: true, force: true });
      throw error;
    }
  }

  directoryOf(partName: string): string {
    return join(this.#directory, partName);
  }

  async dropParts(names: readonly string[]): Promise<void> {
    await this.process.run(`ALTER TABLE ${this.name} ${names.map((name) => `DROP PART ${quoteString(name)}`).join()}`);
  }

  async truncate(): Promise<void> {
    await this.process.run(`TRUNCATE TABLE ${this.name}`);
  }

  async drop(): Promise<void> {
    await this.process.run(`DROP DATABASE IF EXISTS ${this.database} SYNC`);
  }
}
