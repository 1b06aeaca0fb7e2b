/** The kernel's tables for one write: one for each table that gets rows, with materialized views between them. */
import type { NewPart } from '#catalog';
import { present, settleAll } from '#common';
import type { KernelProcess } from '#kernel';
import { definitionOf, holdsParts, LocalTable, permissive, scratchDatabase, type TableScan } from '#parts';
import { type Destination, type FlowView, insertedDatabase, mapDeep } from '#planner';
import { integerLiteral, printQuery, printSettings, printTableDefinition, quoteIdentifier, type Setting } from '#sql';
import type { ObjectStore } from '#vfs';
import { hashesIn, hashingObjects } from './hash-rows.ts';
import { mergeAll } from './merge.ts';
import { Upload } from './upload.ts';

/** A table that rows can be inserted into. */
export type Inlet = Pick<LocalTable, 'process' | 'database' | 'name'>;

export interface StagingOptions {
  readonly process: KernelProcess;
  readonly store: ObjectStore;
  readonly signal: AbortSignal;
  /** The views run with these, after the insert's own. */
  readonly viewSettings: readonly Setting[];
  /** Points a view's SQL at the mounted tables that it reads. */
  localize?(sql: string): string;
}

interface Stage {
  readonly inlet: Inlet;
  /** Absent for a table that only passes its rows on. */
  readonly kept?: { readonly local: LocalTable; readonly upload: Upload };
}

export class Staging {
  readonly #options: StagingOptions;
  /** In the order of their creation. */
  readonly #databases: string[] = [];
  #stages: readonly Stage[] = [];
  #hashes: string | undefined;

  /** Runs `fill`, and returns the uploaded parts of each table. After a failure nothing stays uploaded. */
  static async run(
    to: Destination,
    options: StagingOptions,
    fill: (staging: Staging) => Promise<unknown>,
  ): Promise<{ parts: NewPart[][]; hashes: ReadonlyMap<string, string> }> {
    const staging = new Staging(options);
    try {
      await staging.#create(to);
      await fill(staging);
      const hashes = staging.#hashes ? await hashesIn(options.process, staging.#hashes) : new Map();
      const parts = await settleAll(staging.#stages.map(async ({ kept }) => (await kept?.upload.finish()) ?? []));
      return { parts, hashes };
    } catch (error) {
      await Promise.all(staging.#kept.map(({ upload }) => upload.abandon()));
      // A crash takes the tables' folders away, which shows as all kinds of errors.
      options.process.requireAlive();
      throw error;
    } finally {
      const drops = staging.#databases.toReversed().map((name) => `DROP DATABASE IF EXISTS ${name} SYNC`);
      // If this fails the kernel has ended, and taken the tables with it.
      options.process.run(drops.join('; ')).catch(() => undefined);
    }
  }

  private constructor(options: StagingOptions) {
    this.#options = options;
  }

  /** Where the statement's own rows go. */
  get inlet(): Inlet {
    return present(this.#stages[0]).inlet;
  }

  /** The same, for a destination that holds parts. */
  get table(): LocalTable {
    return present(this.#stages[0]?.kept).local;
  }

  get #settings(): string {
    const unchecked = { name: 'allow_materialized_view_with_bad_select', value: integerLiteral(1) };
    return printSettings([...this.#options.viewSettings, unchecked]);
  }

  get #kept() {
    return this.#stages.flatMap(({ kept }) => kept ?? []);
  }

  /** Uploads parts as `filling` makes them. */
  async alongside(filling: Promise<unknown>): Promise<void> {
    await settleAll([filling, ...this.#kept.map(({ upload }) => upload.alongside(filling))]);
  }

  /** Only before anything is uploaded. */
  async clear(): Promise<void> {
    const names = [...this.#kept.map(({ local }) => local.name), ...(this.#hashes ? [this.#hashes] : [])];
    for (const name of names) await this.#options.process.run(`TRUNCATE TABLE ${name}`);
  }

  /** Leaves each table one part for each partition. */
  async merge(): Promise<void> {
    await settleAll(this.#kept.map(({ local }) => mergeAll(local, this.#options.signal)));
  }

  #newDatabase(): string {
    const name = scratchDatabase('staging');
    this.#databases.push(name);
    return name;
  }

  async #create(to: Destination): Promise<void> {
    const { tables = [], views = [], hashedColumns } = to.flow ?? {};
    this.#stages = await settleAll([to.table, ...tables].map((table) => this.#stage(table, to)));
    if (views.length === 0 && !hashedColumns) return;
    const database = this.#newDatabase();
    const hashing = hashedColumns && hashingObjects(database, this.inlet.name, hashedColumns, this.#settings);
    this.#hashes = hashing?.table;
    const statements = [
      `CREATE DATABASE ${database} ENGINE = Memory`,
      ...(hashing?.statements ?? []),
      ...views.map((view) => this.#viewStatement(database, view)),
    ];
    await this.#options.process.run(statements.join('; '), { signal: this.#options.signal });
  }

  async #stage(table: TableScan, { keyPrefix, purpose }: Destination): Promise<Stage> {
    const { process, store, signal } = this.#options;
    const { schema } = table;
    const database = this.#newDatabase();
    if (holdsParts(schema)) {
      const local = await LocalTable.create(process, database, table, purpose);
      const upload = new Upload(local, { store, keyPrefix, schema, appliesTtl: purpose?.appliesTtl, signal });
      return { inlet: local, kept: { local, upload } };
    }
    const { columns, constraints } = definitionOf(schema);
    const definition = { columns, constraints, indexes: [], engine: { name: 'Null', args: [] }, settings: permissive };
    const name = `${database}.${quoteIdentifier(table.name)}`;
    await process.run(
      `CREATE DATABASE ${database} ENGINE = Memory; CREATE TABLE ${name} ${printTableDefinition(definition)}`,
    );
    return { inlet: { process, database, name } };
  }

  #viewStatement(database: string, { name, from, to, query }: FlowView): string {
    const [source, target] = [present(this.#stages[from]).inlet, present(this.#stages[to]).inlet];
    const own = mapDeep(query, {
      table: (table) =>
        table.source.kind === 'table' && table.source.database === insertedDatabase
          ? { ...table, source: { ...table.source, database: source.database } }
          : table,
    });
    const sql = this.#options.localize?.(printQuery(own)) ?? printQuery(own);
    // Given columns, the kernel does not analyse the query until the insert, whose settings and mounts it needs.
    return `CREATE MATERIALIZED VIEW ${database}.${quoteIdentifier(name)} TO ${target.name} (unused UInt8)
      AS SELECT * FROM (${sql}) SETTINGS ${this.#settings}`;
  }
}
