/** Errors as ClickHouse's clients expect them. */
import { QueryError } from '#common';

const statuses: readonly [status: number, names: RegExp][] = [
  [403, /^(ACCESS_DENIED|AUTHENTICATION_FAILED|READONLY)$/],
  [404, /^UNKNOWN_(TABLE|DATABASE|FUNCTION|AGGREGATE_FUNCTION|IDENTIFIER|TYPE|STORAGE|SETTING|FORMAT)$/],
  [408, /^TIMEOUT_EXCEEDED$/],
  [501, /^NOT_IMPLEMENTED$/],
  // A client may retry these. Everything else is the request's own fault, and would fail again.
  [
    500,
    /^(LOGICAL_ERROR|STD_EXCEPTION|UNKNOWN_EXCEPTION|ABORTED|QUERY_WAS_CANCELLED|MEMORY_LIMIT_EXCEEDED|CANNOT_ALLOCATE_MEMORY|CANNOT_SCHEDULE_TASK|TOO_MANY_SIMULTANEOUS_QUERIES|NOT_ENOUGH_SPACE|S3_ERROR|NETWORK_ERROR|FILE_DOESNT_EXIST|CANNOT_OPEN_FILE|CANNOT_WRITE_TO_FILE_DESCRIPTOR|CHECKSUM_DOESNT_MATCH|CORRUPTED_DATA|UNKNOWN_FORMAT_VERSION|UNKNOWN_STATUS_OF_INSERT|SERIALIZATION_ERROR)$/,
  ],
];

export function asQueryError(error: unknown): QueryError {
  if (error instanceof QueryError) return error;
  const { code, message } = error as NodeJS.ErrnoException;
  if (code === 'ENOSPC') return new QueryError('NOT_ENOUGH_SPACE', "The server's disk is full");
  console.error(error);
  return new QueryError('STD_EXCEPTION', message);
}

export function statusOf({ codeName }: QueryError): number {
  return statuses.find(([, names]) => names.test(codeName))?.[0] ?? 400;
}

export function errorText({ code, message, codeName }: QueryError, version: string): string {
  return `Code: ${code}. DB::Exception: ${message.replace(/\.$/, '')}. (${codeName}) (version ${version})\n`;
}
