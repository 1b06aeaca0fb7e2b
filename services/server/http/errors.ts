/** Errors as ClickHouse's clients expect them. */
import type { QueryError } from '#common';
import { messageOf } from '../doors.ts';

const statuses: readonly [status: number, names: RegExp][] = [
  [403, /^(ACCESS_DENIED|AUTHENTICATION_FAILED|READONLY)$/],
  [404, /^UNKNOWN_(TABLE|DATABASE|FUNCTION|AGGREGATE_FUNCTION|IDENTIFIER|TYPE|STORAGE|SETTING|FORMAT)$/],
  [408, /^TIMEOUT_EXCEEDED$/],
  [501, /^NOT_IMPLEMENTED$/],
];

export function statusOf({ codeName, isCallersFault }: QueryError): number {
  return statuses.find(([, names]) => names.test(codeName))?.[0] ?? (isCallersFault ? 400 : 500);
}

export function errorText(error: QueryError, version: string): string {
  return `Code: ${error.code}. DB::Exception: ${messageOf(error)} (version ${version})\n`;
}
