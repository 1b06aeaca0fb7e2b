import { destination, pino } from 'pino';

/** JSON lines on standard error. When nobody reads them they are dropped, which beats stalling or growing. */
export const log = pino(
  {
    level: 'warn',
    base: { pid: process.pid },
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level) => ({ level }) },
  },
  destination({ fd: 2, sync: false, maxLength: 4 << 20 }),
);
