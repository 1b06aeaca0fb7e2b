import { QueryError } from '#common';

/** Covers what is stored and the rules in `draft.ts` and `ledger.ts`, which decide what a stored record means. */
export const formatVersion = 3;

export function encode(value: object): string {
  return JSON.stringify({ format: formatVersion, ...value });
}

/** `what` names the data for an error message. */
export function decode<T>(text: string, what: string): T {
  let value: (T & { format?: unknown }) | null;
  try {
    value = JSON.parse(text);
  } catch (cause) {
    throw new QueryError('CORRUPTED_DATA', `${what} is damaged: it is not JSON`, { cause });
  }
  if (typeof value?.format !== 'number') throw new QueryError('CORRUPTED_DATA', `${what} has no format version`);
  if (value.format > formatVersion) {
    throw new QueryError(
      'UNKNOWN_FORMAT_VERSION',
      `${what} has format version ${value.format}, and this Cubehouse reads up to ${formatVersion}. Upgrade Cubehouse`,
    );
  }
  return value;
}
