/** The system tables of running and finished statements. */
import { showName, toByteString } from '#sql';
import type { StatementInfo } from '../processes.ts';
import type { LoggedStatement } from '../query-log.ts';
import { type Columns, seconds, systemTable, unknown } from './table.ts';

const queryKinds: readonly (readonly [RegExp, string])[] = [
  [/^query$/, 'Select'],
  [/^(create|attach)/, 'Create'],
  [/^(drop|detach|truncate)/, 'Drop'],
  [/^(rename|exchange)/, 'Rename'],
  [/^(alter|modify)/, 'Alter'],
  [/^(sync|dropResults|switchMerges)$/, 'System'],
  [/^killQuery$/, 'KillQuery'],
];

/** ClickHouse's word for one of our kinds of statement, which is most often the kind's own first word. */
function queryKind(kind: string): string {
  const named = queryKinds.find(([pattern]) => pattern.test(kind));
  return named?.[1] ?? kind.charAt(0).toUpperCase() + kind.slice(1).replace(/[A-Z].*/, '');
}

const ofStatement: Columns<StatementInfo> = {
  'query_id String': ({ queryId }) => queryId,
  'user String': () => 'default',
  'query String': ({ sql }) => sql,
  'current_database String': ({ database }) => database,
  'query_kind LowCardinality(String)': ({ kind }) => queryKind(kind),
  'normalized_query_hash UInt64': { from: 'String', via: 'normalizedQueryHash', get: ({ sql }) => sql },
  'is_initial_query UInt8': () => 1,
  'initial_user String': () => 'default',
  'initial_query_id String': ({ queryId }) => queryId,
  'interface UInt8': ({ door }) => (door === 'tcp' ? 1 : 2),
  'memory_usage Nullable(UInt64)': unknown,
  'Settings Map(String, String)': ({ settings }) => new Map(settings),
};

const eventTypes =
  "Enum8('QueryStart' = 1, 'QueryFinish' = 2, 'ExceptionBeforeStart' = 3, 'ExceptionWhileProcessing' = 4)";

type Event = LoggedStatement & { readonly type: string };

/** As in ClickHouse, a statement that started has two rows. */
function eventsOf(statement: LoggedStatement): Event[] {
  const { error, hasStarted } = statement;
  if (!hasStarted) return [{ ...statement, type: 'ExceptionBeforeStart' }];
  return [
    { ...statement, type: 'QueryStart', durationMs: 0, error: undefined, counts: undefined },
    { ...statement, type: error ? 'ExceptionWhileProcessing' : 'QueryFinish' },
  ];
}

const endMs = ({ startMs, durationMs }: LoggedStatement) => startMs + durationMs;
const microseconds = (timeMs: (statement: LoggedStatement) => number) => ({
  from: 'Int64',
  via: 'fromUnixTimestamp64Micro',
  get: (statement: LoggedStatement) => Math.round(timeMs(statement) * 1000),
});

export const statementTables = {
  processes: systemTable(({ context }) => context.processes.list(context.signal), {
    ...ofStatement,
    'elapsed Float64': ({ elapsedSeconds }) => elapsedSeconds,
    'is_cancelled UInt8': ({ isCancelled }) => isCancelled,
    'read_rows Nullable(UInt64)': ({ progress }) => progress?.rows,
    'read_bytes Nullable(UInt64)': ({ progress }) => progress?.bytes,
    'total_rows_approx Nullable(UInt64)': ({ progress }) => progress?.rowsToRead,
  }),

  query_log: systemTable<Event>(
    async ({ context }) => (await context.queryLog.list(context.signal)).flatMap(eventsOf),
    {
      [`type ${eventTypes}`]: ({ type }: Event) => type,
      'event_date Date': { from: 'DateTime', via: 'toDate', get: (statement) => seconds(endMs(statement)) },
      'event_time DateTime': (statement) => seconds(endMs(statement)),
      'event_time_microseconds DateTime64(6)': microseconds(endMs),
      'query_start_time DateTime': ({ startMs }) => seconds(startMs),
      'query_start_time_microseconds DateTime64(6)': microseconds(({ startMs }) => startMs),
      'query_duration_ms UInt64': ({ durationMs }) => Math.floor(durationMs),
      'read_rows Nullable(UInt64)': ({ counts }) => counts?.readRows,
      'read_bytes Nullable(UInt64)': ({ counts }) => counts?.readBytes,
      'written_rows UInt64': ({ counts }) => counts?.writtenRows ?? 0,
      'written_bytes UInt64': ({ counts }) => counts?.writtenBytes ?? 0,
      'result_rows Nullable(UInt64)': unknown,
      'result_bytes UInt64': ({ counts }) => counts?.resultBytes ?? 0,
      ...ofStatement,
      'databases Array(String)': ({ tables }) => [...new Set(tables.map(([database]) => database))],
      'tables Array(String)': ({ tables }) => tables.map((path) => path.map(showName).join('.')),
      'exception_code Int32': ({ error }) => error?.code ?? 0,
      'exception String': ({ error }) =>
        error ? toByteString(`Code: ${error.code}. DB::Exception: ${error.message}. (${error.name})`) : '',
      'log_comment String': ({ comment }) => comment,
      'selected_rows UInt64': ({ selectedRows }) => selectedRows,
      'route LowCardinality(String)': ({ route }) => route,
    },
  ),
};
