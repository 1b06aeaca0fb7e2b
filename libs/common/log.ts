import { destination, pino } from 'pino';

/** A write for each statement would cost a tenth of a small one, so those lines are gathered for this long. */
const gatherMs = 50;
const gatheredBytesMax = 8192;

const stderr = destination({ fd: 2, sync: false, maxLength: 4 << 20 });
let gathered = '';

function flush(): void {
  if (gathered !== '') stderr.write(gathered);
  gathered = '';
}

function write(line: string): void {
  if (gathered === '') setTimeout(flush, gatherMs).unref();
  gathered += line;
  if (gathered.length > gatheredBytesMax || !line.startsWith('{"level":"info"')) flush();
}

process.prependListener('exit', flush);

/** JSON lines on standard error. When nobody reads them they are dropped, which beats stalling or growing. */
export const log = pino(
  {
    level: 'warn',
    base: { pid: process.pid },
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level) => ({ level }) },
  },
  { write },
);
