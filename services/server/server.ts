/** The server: binds each statement to a snapshot, hands the work to workers, and commits what they wrote. */
import { type Bytes, QueryError } from '#common';
import type { FormatInfo } from '#kernel';
import { allowedFormat, Constants, findSetting, isOn, kernelSettings, requireDatabase } from '#planner';
import type { Query, Setting, Statement } from '#sql';
import type { Context, Outcome, Services } from './context.ts';
import { createDatabase, dropDatabase } from './statements/databases.ts';
import { insert } from './statements/insert.ts';
import { optimize } from './statements/optimize.ts';
import { describe, explain, select } from './statements/select.ts';
import { show } from './statements/show.ts';
import { createTable, dropTables } from './statements/tables.ts';

/** A statement as any door presents it. */
export interface Request {
  readonly statement: Statement;
  /** An INSERT's data. */
  readonly data: Bytes;
  readonly database: string;
  readonly defaultFormat: string;
  readonly settings: readonly Setting[];
  /** Set when the door itself forbids writes. */
  readonly readOnlyReason?: string;
  readonly signal: AbortSignal;
}

const writes = new Set<Statement['kind']>([
  'insert',
  'optimize',
  'createDatabase',
  'dropDatabase',
  'createTable',
  'dropTable',
]);

/** The SETTINGS that close a query apply to the whole statement. */
function closingSettings(query: Query): readonly Setting[] {
  const last = query.kind === 'select' ? query : query.rest.at(-1)?.query;
  return last?.kind === 'select' ? (last.settings ?? []) : [];
}

function queryOf(statement: Statement): Query | undefined {
  if (statement.kind === 'insert') return statement.source.kind === 'query' ? statement.source.query : undefined;
  return 'query' in statement ? statement.query : undefined;
}

/** Covers the compiled engine and waits for storage, which the kernel's own timer does not see. */
function withDeadline(signal: AbortSignal, settings: readonly Setting[]): AbortSignal {
  const seconds = Number(findSetting(settings, 'max_execution_time'));
  const isEnforced = seconds > 0 && seconds < 2 ** 21 && findSetting(settings, 'timeout_overflow_mode') !== 'break';
  if (!isEnforced) return signal;
  const deadline = new AbortController();
  const expire = () =>
    deadline.abort(new QueryError('TIMEOUT_EXCEEDED', `Timeout exceeded: maximum: ${seconds * 1000} ms`));
  const timer = setTimeout(expire, seconds * 1000).unref();
  signal.addEventListener('abort', () => {
    clearTimeout(timer);
    deadline.abort(signal.reason);
  });
  return deadline.signal;
}

export class Server {
  readonly #services: Services;
  readonly #constants: Constants;

  constructor(services: Services) {
    this.#services = services;
    this.#constants = new Constants(services.kernel);
  }

  /** The ClickHouse version whose SQL this speaks. */
  get version(): string {
    return this.#services.kernel.vocabulary.version;
  }

  /** The door aborts `request.signal` once it has no more use for the statement, finished or not. */
  async execute(request: Request): Promise<Outcome & { readonly format: FormatInfo }> {
    const { statement, database } = request;
    const { catalog, kernel } = this.#services;
    const query = queryOf(statement);
    const outer = [...request.settings, ...(statement.settings ?? [])];
    const settings = [...outer, ...(query ? closingSettings(query) : [])];
    const readOnly =
      request.readOnlyReason ?? (isOn(request.settings, 'readonly', false) ? 'The setting readonly is on' : undefined);
    if (readOnly && writes.has(statement.kind))
      throw new QueryError('READONLY', `Cannot execute query in readonly mode. ${readOnly}`);

    const format = allowedFormat(kernel.vocabulary, statement.format ?? request.defaultFormat, 'output');
    const snapshot = await catalog.snapshot();
    if (database !== 'system') requireDatabase(snapshot, database);
    const context: Context = {
      ...this.#services,
      constants: this.#constants,
      snapshot,
      database,
      settings,
      kernelSettings: kernelSettings(outer, kernel.vocabulary),
      format: format.name,
      signal: withDeadline(request.signal, settings),
    };
    return { ...(await dispatch(statement, request.data, context)), format };
  }
}

function dispatch(statement: Statement, data: Bytes, context: Context): Promise<Outcome> {
  switch (statement.kind) {
    case 'query':
      return select(statement.query, context);
    case 'insert':
      return insert(statement, data, context);
    case 'describe':
      return describe(statement.source, context);
    case 'explain':
      return explain(statement, context);
    case 'optimize':
      return optimize(statement, context);
    case 'createDatabase':
      return createDatabase(statement, context);
    case 'dropDatabase':
      return dropDatabase(statement, context);
    case 'createTable':
      return createTable(statement, context);
    case 'dropTable':
      return dropTables(statement, context);
    default:
      return show(statement, context);
  }
}
