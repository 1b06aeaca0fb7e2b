import { execFileSync } from 'node:child_process';
import type { Throughput } from './load.ts';

const sampleIntervalMs = 50;

export async function timed<T>(work: () => Promise<T>): Promise<{ ms: number; value: T }> {
  const started = performance.now();
  const value = await work();
  return { ms: performance.now() - started, value };
}

export function percentile(values: readonly number[], level: number): number {
  return Float64Array.from(values).sort()[Math.min(values.length - 1, Math.floor(values.length * level))] ?? Number.NaN;
}

export const median = (values: readonly number[]) => percentile(values, 0.5);

export const perSecond = ({ latenciesMs, seconds }: Throughput) => latenciesMs.length / seconds;

export function geometricMean(values: readonly number[]): number {
  return Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);
}

/** How two tab-separated results differ, if they do. Floats may differ by the order in which they were added. */
function differenceOf(actual: string, expected: string): string | undefined {
  const [ours, theirs] = [actual.split(/[\t\n]/), expected.split(/[\t\n]/)];
  const isClose = (a: string, b: string) =>
    /[.e]/.test(a + b) && Math.abs(Number(a) - Number(b)) <= 1e-9 * Math.abs(Number(b));
  const differs = theirs.findIndex((cell, index) => cell !== ours[index] && !isClose(ours[index] ?? '', cell));
  if (ours.length === theirs.length && differs < 0) return undefined;
  return `${ours[differs]} for ${theirs[differs]}, in ${ours.length} cells for ${theirs.length}`;
}

export const isSameAnswer = (actual: string, expected: string) => differenceOf(actual, expected) === undefined;

/** Throws unless two results agree, and have rows. */
export function checkAnswer(label: string, actual: string, expected: string): void {
  const difference = differenceOf(actual, expected) ?? (expected === '' ? 'no rows' : undefined);
  if (difference) throw new Error(`${label} gave a wrong answer: ${difference}`);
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
