/** The kernel's tables for a write: one for each table that gets rows, with materialized views between them. */
import { present, settleAll } from '#common';
import type { KernelProcess } from '#kernel';
import {
  definitionOf,
  holdsParts,
  type LocalPurpose,
  LocalTable,
  permissive,
  scratchDatabase,
  type TableScan,
} from '#parts';
import { type FlowView, insertedDatabase, mapDeep, type ResultColumn } from '#planner';
import { integerLiteral, printQuery, printSettings, printTableDefinition, quoteIdentifier, type Setting } from '#sql';
import { hashingObjects } from './hash-rows.ts';

/** A table that rows can be inserted into. */
export type Inlet = Pick<LocalTable, 'process' | 'database' | 'name'>;

/** All that the tables are made from. */
export interface Blueprint {
  readonly tables: readonly TableScan[];
  readonly purpose?: LocalPurpose;
  readonly views: readonly FlowView[];
  /** The views run with these, after the insert's own. */
  readonly viewSettings: readonly Setting[];
  readonly hashedColumns?: readonly ResultColumn[];
  /** Points a view's SQL at the mounted tables that it reads. */
  localize(sql: string): string;
}

export interface Stage {
  readonly inlet: Inlet;
  /** Absent for a table that only passes its rows on. */
  readonly local?: LocalTable;
  /** The parts that earlier writes left in it. */
  readonly earlierParts: Set<string>;
}

const unchecked = { name: 'allow_materialized_view_with_bad_select', value: integerLiteral(1) };

export class StagingTables {
  readonly process: KernelProcess;
  stages: readonly Stage[] = [];
  /** The table that gets the hashes of the inserts. */
  hashes: string | undefined;
  /** In the order of their creation. */
  readonly #databases: string[] = [];

  static async create(process: KernelProcess, blueprint: Blueprint): Promise<StagingTables> {
    const tables = new StagingTables(process);
    try {
      tables.stages = await settleAll(blueprint.tables.map((table) => tables.#stage(table, blueprint.purpose)));
      await tables.#link(blueprint);
      return tables;
    } catch (error) {
      tables.drop();
      throw error;
    }
  }

  private constructor(process: KernelProcess) {
    this.process = process;
  }

  async truncate(): Promise<void> {
    const names = [...this.stages.flatMap(({ local }) => local?.name ?? []), ...(this.hashes ? [this.hashes] : [])];
    await settleAll(names.map((name) => this.process.run(`TRUNCATE TABLE ${name}`)));
    for (const { earlierParts } of this.stages) earlierParts.clear();
  }

  drop(): void {
    const drops = this.#databases.toReversed().map((name) => `DROP DATABASE IF EXISTS ${name} SYNC`);
    // If this fails the kernel has ended, and taken the tables with it.
    this.process.run(drops.join('; ')).catch(() => undefined);
  }

  #newDatabase(): string {
    const name = scratchDatabase('staging');
    this.#databases.push(name);
    return name;
  }

  async #stage(table: TableScan, purpose: LocalPurpose | undefined): Promise<Stage> {
    const { process } = this;
    const database = this.#newDatabase();
    if (holdsParts(table.schema)) {
      const local = await LocalTable.create(process, database, table, purpose);
      return { inlet: local, local, earlierParts: new Set() };
    }
    const { columns, constraints } = definitionOf(table.schema);
    const definition = { columns, constraints, indexes: [], engine: { name: 'Null', args: [] }, settings: permissive };
    const name = `${database}.${quoteIdentifier(table.name)}`;
    await process.run(
      `CREATE DATABASE ${database} ENGINE = Memory; CREATE TABLE ${name} ${printTableDefinition(definition)}`,
    );
    return { inlet: { process, database, name }, earlierParts: new Set() };
  }

  async #link({ views, viewSettings, hashedColumns, localize }: Blueprint): Promise<void> {
    if (views.length === 0 && !hashedColumns) return;
    const database = this.#newDatabase();
    const inlet = (index: number) => present(this.stages[index]).inlet;
    const settings = printSettings([...viewSettings, unchecked]);
    const hashing = hashedColumns && hashingObjects(database, inlet(0).name, hashedColumns, settings);
    this.hashes = hashing?.table;
    const viewStatement = ({ name, from, to, query }: FlowView) => {
      const own = mapDeep(query, {
        table: (table) =>
          table.source.kind === 'table' && table.source.database === insertedDatabase
            ? { ...table, source: { ...table.source, database: inlet(from).database } }
            : table,
      });
      // Given columns, the kernel does not analyse the query until the insert, whose settings and mounts it needs.
      return `CREATE MATERIALIZED VIEW ${database}.${quoteIdentifier(name)} TO ${inlet(to).name} (unused UInt8)
        AS SELECT * FROM (${localize(printQuery(own))}) SETTINGS ${settings}`;
    };
    const statements = [...(hashing?.statements ?? []), ...views.map(viewStatement)];
    await this.process.run([`CREATE DATABASE ${database} ENGINE = Memory`, ...statements].join('; '));
  }
}
