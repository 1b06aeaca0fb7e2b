import type { ReadStatistics } from './fragments.ts';

export const nothingRead: ReadStatistics = { rowsRead: 0, bytesRead: 0 };

export const together = (a: ReadStatistics, b: ReadStatistics): ReadStatistics => ({
  rowsRead: a.rowsRead + b.rowsRead,
  bytesRead: a.bytesRead + b.bytesRead,
});
