/** The same tables in Cubehouse and in plain ClickHouse, and the same queries put to both. */
import { Session } from 'chdb';
import {
  fromByteString,
  integerLiteral,
  parseStatement,
  printQuery,
  quoteString,
  type Select,
  toByteString,
} from '#sql';
import { assertSame, type Report } from './report.ts';
import { rawRoutes } from './routes.ts';
import type { Answer, Parameters, Target } from './target.ts';

/** Several, so that two workers each get a share. */
const insertsPerTable = 3;

const linesOf = (text: string) => text.split('\n').slice(0, -1);

export class Pair {
  readonly #target: Target;
  readonly #parameters: Parameters;
  readonly #session = new Session();

  private constructor(target: Target, database: string, settings: Parameters) {
    this.#target = target;
    this.#parameters = { ...settings, database };
    for (const [name, value] of Object.entries({ ...settings, session_timezone: 'UTC' })) {
      this.#session.query(`SET ${name} = ${quoteString(value)}`);
    }
  }

  static with(target: Target, settings: Parameters, work: (pair: Pair) => Promise<void>): Promise<void> {
    return target.inFreshDatabase((database) => {
      const pair = new Pair(target, database, settings);
      return work(pair).finally(() => pair.#session.cleanup());
    });
  }

  /** ClickHouse reads the file, and Cubehouse is sent the rows that it made of it. `reading` is a format and any structure. */
  async load(table: string, create: string, path: string, reading: string, settings = ''): Promise<void> {
    await this.onBoth(create);
    await this.plain(
      `INSERT INTO ${table} SELECT * FROM file(${quoteString(toByteString(path))}, ${reading}) ${settings}`,
    );
    if ((await this.plain(`SELECT count() FROM ${table}`)) === '0\n') throw new Error(`No rows in ${path}`);
    for (let index = 0; index < insertsPerTable; index++) {
      const rows = await this.plain(
        `SELECT * FROM ${table} WHERE cityHash64(toString(tuple(*))) % ${insertsPerTable} = ${index}`,
      );
      await this.#target.run(`INSERT INTO ${table} FORMAT TSV`, this.#parameters, Buffer.from(rows, 'latin1'));
    }
  }

  /** Checks each query of a file that has one on each line. */
  async compareAll(report: Report, queries: string): Promise<void> {
    for (const [index, sql] of queries.trim().split('\n').entries()) {
      await report.check(`query ${index + 1}`, () => this.#compare(sql));
    }
  }

  /**
   * Ties in an order leave open which rows come first. So the query as written must give as many rows as ClickHouse,
   * all from the full result. With the ties broken it must give the very same text, and again without HAVING and
   * OFFSET, which leave nothing of a small sample.
   */
  async #compare(sql: string): Promise<void> {
    const { query } = parseStatement(sql) as { query: Select };
    const width = linesOf(await this.plain(`DESCRIBE (${printQuery(query)})`)).length;
    const positions = Array.from({ length: width }, (_, index) => ({
      expr: integerLiteral(index + 1),
      descending: false,
    }));
    const ordered = { ...query, orderBy: [...(query.orderBy ?? []), ...positions] };
    const rows = linesOf(await this.plain(sql)).length;
    const candidates = new Set(
      linesOf(await this.plain(printQuery({ ...query, limit: undefined, offset: undefined }))),
    );

    for (const [route, settings] of Object.entries(rawRoutes)) {
      const ours = async (text: string) => (await this.onCubehouse(text, settings)).text;
      const written = linesOf(await ours(sql));
      if (written.length !== rows) throw new Error(`${route}: ${written.length} rows, not ${rows}`);
      const stray = written.find((line) => !candidates.has(line));
      if (stray !== undefined) throw new Error(`${route}: ClickHouse has no row ${JSON.stringify(stray)}`);
      for (const form of [ordered, { ...ordered, having: undefined, offset: undefined }].map(printQuery)) {
        assertSame(await ours(form), await this.plain(form), `${route}: `);
      }
    }
  }

  onCubehouse(sql: string, settings: Parameters = {}): Promise<Answer> {
    return this.#target.run(sql, { ...this.#parameters, ...settings });
  }

  async onBoth(sql: string): Promise<void> {
    await this.plain(sql);
    await this.onCubehouse(sql);
  }

  async plain(sql: string): Promise<string> {
    const result = await this.#session.queryAsync(fromByteString(sql), { format: 'TabSeparated' });
    return Buffer.from(result.bytes()).toString('latin1');
  }
}
