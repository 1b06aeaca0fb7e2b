/** The server: binds each statement to a snapshot, hands the work to workers, and commits what they wrote. */
import type { Catalog, Part, Table, Version } from '#catalog';
import { asQueryError, type Cancellation, log, onceAborted, type Progress, QueryError, withProgress } from '#common';
import type { CompiledEngine } from '#engine';
import type { FormatInfo, Kernel } from '#kernel';
import type { Schemas } from '#parts';
import {
  allowedFormat,
  Constants,
  Describer,
  findSetting,
  isSystemDatabase,
  ParameterValues,
  requireDatabase,
  withoutInlineRows,
} from '#planner';
import { type Method, type RpcClient, withQueryId } from '#rpc';
import { parseStatement, type Setting, type Statement } from '#sql';
import type { ObjectStore } from '#vfs';
import { Jobs } from './background/jobs.ts';
import { ResultCache } from './cache/result-cache.ts';
import { requireWarehouse, Warehouses } from './compute/warehouses.ts';
import type { Directory } from './compute/workers.ts';
import type { Outcome, Services, Storage } from './context.ts';
import { CubeBuilder } from './cubes/build/builder.ts';
import { Router } from './cubes/route.ts';
import { dispatch, isWrite } from './dispatch.ts';
import type { InsertData } from './insert-data.ts';
import { metrics } from './metrics.ts';
import { dataWithParameters, withParameters } from './parameters.ts';
import { serversOf } from './peers.ts';
import { requirePermitted } from './permissions.ts';
import { Processes } from './processes.ts';
import { QueryLog } from './query-log.ts';
import { type Session, type SessionRequest, Sessions } from './sessions.ts';
import { momentOf, pinnedSnapshot } from './snapshots.ts';
import { StatementRecord, withoutData } from './statement-record.ts';
import { InheritedSettings, settingsOf, skippingTaken } from './statement-settings.ts';
import { set, use } from './statements/session.ts';
import { dropTemporaryTables } from './statements/temporary.ts';
import { Transactions } from './transactions.ts';
import { InsertGroups } from './writes/groups.ts';
import type { Transaction } from './writes/transaction.ts';

export interface ServerOptions {
  readonly catalog: Catalog;
  readonly store: ObjectStore;
  readonly kernel: Kernel;
  readonly schemas: Pick<Schemas, 'define'>;
  readonly engine?: CompiledEngine;
  readonly directory: Directory;
  /** For calling other servers, if there can be any. */
  readonly client?: RpcClient;
  readonly resultCacheSize: number;
}

/** A statement as any door presents it. */
export interface Request {
  readonly statement: Statement;
  /** As it was written, without an INSERT's data. */
  readonly sql: string;
  /** An INSERT's data. */
  readonly data: InsertData;
  readonly queryId: string;
  readonly client: string;
  readonly door?: 'http' | 'tcp';
  readonly session?: SessionRequest;
  /** Holds for this statement, whatever the session's USE said. */
  readonly database?: string;
  readonly defaultFormat: string;
  readonly settings: readonly Setting[];
  /** The values of `{name:Type}`, in ClickHouse's escaped text form. */
  readonly parameters?: ReadonlyMap<string, string>;
  /** Set when the door itself forbids writes. */
  readonly readOnlyReason?: string;
  /** Set if the client asks how far the statement has got. */
  readonly progress?: Progress;
  /** Aborts if the client goes away. It may outlive the statement. */
  readonly signal: AbortSignal;
}

export type Answer = Outcome & {
  readonly format: FormatInfo;
  /** The snapshot that it read, or the commit that it made. */
  readonly version: Version;
  /** All that were in force, with later ones winning. */
  readonly settings: readonly Setting[];
};

type Deliver = (answer: Answer, signal: AbortSignal) => Promise<void>;

const isControl = (statement: Statement): statement is Statement & { kind: 'begin' | 'commit' | 'rollback' } =>
  statement.kind === 'begin' || statement.kind === 'commit' || statement.kind === 'rollback';

function parametersOf(request: Pick<Request, 'parameters'>, session: Session | undefined): ReadonlyMap<string, string> {
  const { parameters = new Map() } = request;
  return session ? new Map([...session.parameters, ...parameters]) : parameters;
}

const databaseOf = (request: Pick<Request, 'database'>, session: Session | undefined) =>
  request.database ?? session?.database ?? 'default';

const finished = new QueryError('QUERY_WAS_CANCELLED', 'The statement is over');

/** Covers queues, the compiled engine and waits for storage, which the kernel's own timer does not see. */
function startDeadline(controller: Cancellation, settings: readonly Setting[]): void {
  const seconds = Number(findSetting(settings, 'max_execution_time'));
  if (!(seconds > 0 && seconds < 2 ** 21) || findSetting(settings, 'timeout_overflow_mode') === 'break') return;
  const expire = () =>
    controller.abort(new QueryError('TIMEOUT_EXCEEDED', `Timeout exceeded: maximum: ${seconds * 1000} ms`));
  const timer = setTimeout(expire, seconds * 1000);
  onceAborted(controller.signal, () => clearTimeout(timer));
}

export class Server {
  readonly storage: Storage;
  readonly #services: Services;
  readonly #sessions: Sessions;
  readonly #transactions: Transactions;
  readonly #inheritedSettings: InheritedSettings;
  readonly #parameterValues: ParameterValues;

  constructor({ catalog, store, kernel, schemas, engine, directory, client, resultCacheSize }: ServerOptions) {
    const storage = { catalog, store, kernel, warehouses: new Warehouses(catalog, directory) };
    this.storage = storage;
    this.#sessions = new Sessions((session) => void this.#dropTemporaryTables(session));
    this.#inheritedSettings = new InheritedSettings(kernel.vocabulary);
    this.#parameterValues = new ParameterValues(kernel);
    this.#transactions = new Transactions(storage);
    const askServers = client && serversOf(catalog, client);
    const constants = new Constants(kernel);
    this.#services = {
      ...storage,
      schemas,
      engine,
      describer: new Describer(),
      constants,
      router: new Router(kernel, constants),
      processes: new Processes(askServers),
      queryLog: new QueryLog(storage, askServers),
      groups: new InsertGroups(storage),
      jobs: new Jobs(askServers),
      cubeBuilder: new CubeBuilder(askServers),
      results: new ResultCache(resultCacheSize, askServers),
    };
  }

  /** The ClickHouse version whose SQL this speaks. */
  get version(): string {
    return this.#services.kernel.vocabulary.version;
  }

  /** For the background jobs. */
  get services(): Services {
    return this.#services;
  }

  /** What other servers call. */
  get methods(): Record<string, Method> {
    const { processes, queryLog, jobs, cubeBuilder, results } = this.#services;
    return { ...processes.methods, ...queryLog.methods, ...jobs.methods, ...cubeBuilder.methods, ...results.methods };
  }

  /** Parses a statement, whose names may be parameters of the request or of its session. */
  parse(
    text: string,
    request: Partial<Pick<Request, 'session' | 'parameters' | 'queryId' | 'door' | 'database'>>,
  ): Statement {
    const { queryId = '', door } = request;
    const session = request.session && this.#sessions.find(request.session.id);
    try {
      return parseStatement(text, parametersOf(request, session));
    } catch (error) {
      const sql = withoutData(text);
      const record = new StatementRecord({ queryId, sql, database: databaseOf(request, session), kind: '', door });
      this.#log(record, asQueryError(error));
      throw error;
    }
  }

  /** The statement, with its snapshot and its place in a queue, lasts until `deliver` has passed its answer on. */
  async execute(request: Request, deliver: Deliver): Promise<void> {
    const entered = request.session && this.#sessions.enter(request.session);
    try {
      await this.#run(request, entered?.session, deliver);
    } finally {
      if (request.session?.closes) this.closeSession(request.session.id);
      entered?.leave();
    }
  }

  /** A statement that a door could not even read still fails the transaction that it was meant for. */
  refuse(session: SessionRequest | undefined, error: QueryError): void {
    this.#transactions.fail(session, error);
  }

  /** Forgets a session's settings, drops its temporary tables and rolls back its transaction. */
  closeSession(id: string): void {
    this.#sessions.close(id);
    this.#transactions.abandon(id).catch((error) => log.warn(error, 'could not end a transaction'));
  }

  /** For when no more statements come. Drops every session's temporary tables, and stores the query log. */
  async close(): Promise<void> {
    const sessions = this.#sessions.all;
    await Promise.all([this.#services.queryLog.flush(), ...sessions.map((it) => this.#dropTemporaryTables(it))]);
  }

  #log(record: StatementRecord, error: QueryError | undefined): void {
    const logged = record.finish(error);
    if (logged) this.#services.queryLog.add(logged);
  }

  async #dropTemporaryTables({ temporaryDatabase }: Session): Promise<void> {
    if (!this.storage.catalog.latest().databases.has(temporaryDatabase)) return;
    await dropTemporaryTables(this.storage, temporaryDatabase).catch((error) =>
      log.warn(error, 'could not drop tables'),
    );
  }

  async #run(request: Request, session: Session | undefined, deliver: Deliver): Promise<void> {
    const { statement, queryId, sql, door } = request;
    const record = new StatementRecord({
      queryId,
      sql,
      database: databaseOf(request, session),
      kind: statement.kind,
      door,
    });
    const { controller } = record.running;
    const signal = withQueryId(withProgress(controller.signal, request.progress), queryId);
    const stopFollowing = onceAborted(request.signal, () => controller.abort(request.signal.reason));
    const forget = this.#services.processes.add(record.running);
    let claim: Awaited<ReturnType<Transactions['enter']>>;
    let failure: QueryError | undefined;
    try {
      claim = isControl(statement) ? undefined : await this.#transactions.enter(request.session);
      await deliver(record.watch(await this.#answer(request, session, claim?.transaction, record)), signal);
    } catch (error) {
      // An unknown outcome must not pass for a cancelled one, which stores nothing.
      const isUnknown = error instanceof QueryError && error.codeName === 'UNKNOWN_STATUS_OF_INSERT';
      failure = withoutInlineRows(asQueryError(signal.aborted && !isUnknown ? signal.reason : error));
      throw failure;
    } finally {
      controller.abort(finished);
      stopFollowing();
      forget();
      claim?.leave(failure);
      this.#log(record, failure);
      const { route } = record;
      const ms = performance.now() - record.running.startedMs;
      metrics.statementSeconds.observe(ms, statement.kind, route, failure ? 'error' : 'ok');
      log.info({ queryId, kind: statement.kind, route, ms: Math.round(ms), error: failure?.codeName }, 'statement');
    }
  }

  async #answer(
    request: Request,
    session: Session | undefined,
    transaction: Transaction | undefined,
    record: StatementRecord,
  ): Promise<Answer> {
    const { queryId, client, readOnlyReason } = request;
    const { catalog, kernel } = this.#services;
    const { vocabulary } = kernel;
    const { controller, database } = record.running;
    const { signal } = controller;
    const inherited = this.#inheritedSettings.of(session?.settings ?? [], request.settings, Boolean(readOnlyReason));
    const given = { texts: parametersOf(request, session), values: this.#parameterValues, settings: inherited };
    const written = request.sql.includes('{') ? await withParameters(request.statement, given) : request.statement;
    const { settings, kernelSettings } = settingsOf(written, inherited, vocabulary);
    record.running.settings = settings;
    const statement = skippingTaken(written, settings);
    if (statement.kind === 'insert') record.tables.push([statement.table.database ?? database, statement.table.name]);
    requirePermitted(statement, settings, readOnlyReason);
    const format = allowedFormat(vocabulary, statement.format ?? request.defaultFormat, 'output');
    startDeadline(controller, settings);
    const answer = (outcome: Outcome, read: Version): Answer =>
      Object.assign({ format, settings }, outcome, { version: (outcome.kind === 'done' && outcome.version) || read });

    if (isControl(statement))
      return answer(await this.#transactions.control(statement.kind, request.session), catalog.latest().version);
    // A session must be able to leave a snapshot that is gone.
    const moment = statement.kind === 'set' ? undefined : momentOf(settings);
    if (transaction && (moment || (isWrite(statement) && !/^(insert|set|use)$/.test(statement.kind)))) {
      throw new QueryError('NOT_IMPLEMENTED', 'A transaction holds only inserts, and queries of its own snapshot');
    }
    const source = transaction ?? (await pinnedSnapshot(catalog, moment, signal));
    if ('unpin' in source) onceAborted(signal, source.unpin);
    const { snapshot } = source;
    // A session whose database was dropped can go on, and fails only where it names a table of it.
    if (request.database !== undefined && !isSystemDatabase(database)) requireDatabase(snapshot, database);
    const warehouse = findSetting(settings, 'warehouse');
    if (warehouse && !/^set$|Warehouse$/.test(statement.kind)) requireWarehouse(catalog.latest(), warehouse);

    const context = {
      snapshot,
      database,
      temporaryDatabase: session?.temporaryDatabase,
      queryId,
      client,
      settings,
      kernelSettings,
      format: format.name,
      transaction,
      onRead: (table: Table, parts: readonly Part[]) => record.noteRead(table, parts),
      onCuboid: (id: string) => record.noteCuboid(id),
      signal,
      // Last, since V8 is slow to add to a copy.
      ...this.#services,
    };
    if (statement.kind === 'set') return answer(await set(statement, session, context), snapshot.version);
    if (statement.kind === 'use') return answer(use(statement.database, session, context), snapshot.version);
    const data = dataWithParameters(statement, request.data, given);
    return answer(await dispatch(statement, data, context), snapshot.version);
  }
}
