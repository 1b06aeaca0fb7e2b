/** Errors as ClickHouse's clients expect them. */
import type { QueryError } from '#common';

const statuses: readonly [status: number, names: RegExp][] = [
  [403, /^(ACCESS_DENIED|AUTHENTICATION_FAILED|READONLY)$/],
  [404, /^UNKNOWN_(TABLE|DATABASE|FUNCTION|AGGREGATE_FUNCTION|IDENTIFIER|TYPE|STORAGE|SETTING|FORMAT)$/],
  [408, /^TIMEOUT_EXCEEDED$/],
  [501, /^NOT_IMPLEMENTED$/],
];

export function statusOf({ codeName, isCallersFault }: QueryError): number {
  return statuses.find(([, names]) => names.test(codeName))?.[0] ?? (isCallersFault ? 400 : 500);
}

export function errorText({ code, message, codeName }: QueryError, version: string): string {
  return `Code: ${code}. DB::Exception: ${message.replace(/\.$/, '')}. (${codeName}) (version ${version})\n`;
}
