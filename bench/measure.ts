import { execFileSync } from 'node:child_process';

const sampleIntervalMs = 50;

export async function timed<T>(work: () => Promise<T>): Promise<{ ms: number; value: T }> {
  const started = performance.now();
  const value = await work();
  return { ms: performance.now() - started, value };
}

export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;
}

export function geometricMean(values: readonly number[]): number {
  return Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);
}

/** Throws unless two tab-separated results agree. Floats may differ by the order in which they were added. */
export function checkAnswer(label: string, actual: string, expected: string): void {
  const [ours, theirs] = [actual.split(/[\t\n]/), expected.split(/[\t\n]/)];
  const isClose = (a: string, b: string) =>
    /[.e]/.test(a + b) && Math.abs(Number(a) - Number(b)) <= 1e-9 * Math.abs(Number(b));
  const differs = theirs.findIndex((cell, index) => cell !== ours[index] && !isClose(ours[index] ?? '', cell));
  if (expected === '' || ours.length !== theirs.length || differs >= 0) {
    throw new Error(
      `${label} gave a wrong answer: ${ours[differs]} for ${theirs[differs]}, in ${ours.length} cells for ${theirs.length}`,
    );
  }
}

export function printTable(header: readonly string[], rows: readonly (readonly string[])[]): void {
  const widths = header.map((title, column) => Math.max(title.length, ...rows.map((row) => row[column]?.length ?? 0)));
  const line = (cells: readonly string[]) =>
    `| ${widths.map((width, column) => (cells[column] ?? '')[column === 0 ? 'padEnd' : 'padStart'](width)).join(' | ')} |`;
  console.log(
    [
      '',
      line(header),
      line(widths.map((width, column) => '-'.repeat(width - 1) + (column === 0 ? '-' : ':'))),
      ...rows.map(line),
      '',
    ].join('\n'),
  );
}

export const figure = (value: number) => value.toFixed(value < 100 ? 1 : 0);

/** Of a process and its children. */
function residentBytes(pid: number): number {
  const lines = execFileSync('ps', ['-A', '-o', 'pid=,ppid=,rss=']).toString().trim().split('\n');
  const processes = lines.map((line) => line.trim().split(/\s+/).map(Number));
  return processes.reduce(
    (sum, [own, parent, kilobytes = 0]) => sum + (own === pid || parent === pid ? 1024 * kilobytes : 0),
    0,
  );
}

/** The most memory that a process and its children held while `work` ran. */
export async function peakMegabytes(pid: number, work: () => Promise<unknown>): Promise<number> {
  let peak = residentBytes(pid);
  const sampler = setInterval(() => {
    peak = Math.max(peak, residentBytes(pid));
  }, sampleIntervalMs);
  await work().finally(() => clearInterval(sampler));
  return Math.round(peak / 1e6);
}
