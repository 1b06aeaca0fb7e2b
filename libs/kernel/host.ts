/** The kernel's own process: a pool of chDB sessions that run what the parent sends. */
import { setTimeout as sleep } from 'node:timers/promises';
import { Session } from 'chdb';
import pLimit from 'p-limit';
import { type HostReply, type HostRequest, type KernelResult, sessionsMax } from './protocol.ts';

interface Connection {
  readonly session: Session;
  /** Its `log_comment`, by which KILL QUERY finds its statement. */
  readonly label: string;
  database: string;
}

interface Run {
  cancelled: boolean;
  connection?: Connection;
  killing?: Promise<void>;
  /** Set once it has run long enough for its progress to be worth reporting. */
  isSlow?: true;
}

const killRetryMs = 50;
const progressMs = 250;
const [directory, ...connectionArgs] = process.argv.slice(2);
const idle: Connection[] = [];
const runs = new Map<number, Run>();
const limit = pLimit(sessionsMax);
const control = new Session(directory, { connectionArgs });
const controlQueue = pLimit(1);
let opened = 0;

function connect(): Connection {
  const session = new Session(directory, { connectionArgs });
  const label = `session-${opened++}`;
  session.query(`SET log_comment = '${label}'`);
  return { session, label, database: '' };
}

async function execute(run: Run, sql: string, database: string): Promise<KernelResult> {
  const connection = idle.pop() ?? connect();
  let hasFailed = true;
  try {
    if (connection.database !== database) {
      // An empty namesake of the client's database, so that currentDatabase() tells the truth.
      connection.session.query(`CREATE DATABASE IF NOT EXISTS ${database} ENGINE = Memory; USE ${database}`);
      connection.database = database;
    }
    if (run.cancelled) throw new Error('Code: 394. DB::Exception: Query was cancelled. (QUERY_WAS_CANCELLED)');
    run.connection = connection;
    const result = await connection.session.queryAsync(sql, { format: 'TabSeparated' });
    hasFailed = false;
    return { bytes: result.bytes(), rowsRead: result.rowsRead, bytesRead: result.bytesRead };
  } finally {
    run.connection = undefined;
    // A session that cannot be cleaned is not used again.
    recycle(connection, run, hasFailed).catch(() => undefined);
  }
}

async function recycle(connection: Connection, run: Run, hasFailed: boolean): Promise<void> {
  // A KILL still under way must not hit this session's next statement.
  await run.killing;
  // chDB keeps what a failed statement wrote, and returns it at the start of the next result.
  if (hasFailed) await connection.session.queryAsync('SELECT 1');
  idle.push(connection);
}

/** Repeats, because a statement that has not yet registered itself cannot be killed. */
async function kill(run: Run): Promise<void> {
  while (run.connection) {
    const sql = `KILL QUERY WHERE Settings['log_comment'] = '${run.connection.label}' ASYNC`;
    await controlQueue(() => control.queryAsync(sql)).catch(() => undefined);
    await sleep(killRetryMs);
  }
}

let isReporting = false;

/** One statement each time serves all the runs. */
async function reportProgress(): Promise<void> {
  const sql = "SELECT Settings['log_comment'], read_rows, read_bytes, total_rows_approx FROM system.processes";
  isReporting = true;
  for (;;) {
    const slow = [...runs].filter(([, run]) => run.isSlow && run.connection);
    if (slow.length === 0) break;
    const ids = new Map(slow.map(([id, run]) => [run.connection?.label, id]));
    const result = await controlQueue(() => control.queryAsync(sql, { format: 'TabSeparated' })).catch(() => undefined);
    for (const [label, ...fields] of (result?.text() ?? '').split('\n').map((line) => line.split('\t'))) {
      const [id, [rows = 0, bytes = 0, rowsToRead = 0]] = [ids.get(label), fields.map(Number)];
      if (id !== undefined && runs.has(id)) reply({ kind: 'progress', id, counts: { rows, bytes, rowsToRead } });
    }
    await sleep(progressMs);
  }
  isReporting = false;
}

function watch(run: Run): void {
  run.isSlow = true;
  if (!isReporting) void reportProgress();
}

function reply(message: HostReply): void {
  process.send?.(message);
}

process.on('message', (request: HostRequest) => {
  const { id } = request;
  if (request.kind === 'cancel') {
    const run = runs.get(id);
    if (!run || run.cancelled) return;
    run.cancelled = true;
    run.killing = kill(run);
    return;
  }
  const run: Run = { cancelled: false };
  runs.set(id, run);
  const timer = request.isWatched ? setInterval(watch, progressMs, run) : undefined;
  limit(() => execute(run, request.sql, request.database))
    .then(
      (result) => reply({ kind: 'result', id, result }),
      (error: Error) => reply({ kind: 'error', id, message: error.message }),
    )
    .finally(() => {
      clearInterval(timer);
      runs.delete(id);
    });
});

// Nothing here is worth keeping, and closing a busy session can hang.
const die = () => process.kill(process.pid, 'SIGKILL');
process.on('disconnect', die);
process.on('error', die);
// A signal sent to the whole group must not cut short the statements that the parent is draining.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => undefined);
if (!process.connected) die();
// Ctrl-C reaches the whole process group, and the parent gives running statements time to finish.
process.on('SIGINT', () => undefined);

// chDB's own `default` takes an unknown table's name for the path of a file, and reads it.
control.query('USE system; DROP DATABASE default; CREATE DATABASE default ENGINE = Memory');
idle.push(connect());
reply({ kind: 'ready' });
