import { QueryError } from '#common';
import type { Stamp } from './state.ts';

export const closedCatalog = () => new QueryError('ABORTED', 'The catalog is closed');

export const replacedCatalog = () =>
  new QueryError('CORRUPTED_DATA', 'The catalog was erased, replaced or rolled back while it was in use');

export function belowFloor({ version, timeMs }: Stamp): QueryError {
  const earliest = `version ${version}, of ${new Date(timeMs).toISOString()}`;
  return new QueryError('BAD_ARGUMENTS', `That snapshot is no longer kept. The earliest available is ${earliest}`);
}

export const isMissingObject = (error: unknown) =>
  error instanceof QueryError && error.codeName === 'FILE_DOESNT_EXIST';
