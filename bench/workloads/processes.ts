/** What Linux knows of a process and its children. Reading it costs too little to disturb a timing. */
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const idleMs = 120;

function ofFamily(pid: number, file: string, measure: (text: string) => number): number {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);
  return [pid, ...children].reduce<number>((sum, id) => sum + measure(readFileSync(`/proc/${id}/${file}`, 'utf8')), 0);
}

/** The sum of each process's own peak since it started. */
export const lifetimePeakMegabytes = (pid: number) =>
  ofFamily(pid, 'status', (text) => (1024 * Number(/VmHWM:\s+(\d+)/.exec(text)?.[1])) / 1e6);

const cpuTicks = (pid: number) =>
  ofFamily(pid, 'stat', (text) => {
    const [user, system] = text.slice(text.lastIndexOf(')')).split(' ').slice(12, 14);
    return Number(user) + Number(system);
  });

/** Waits for the work that goes on after a query, and gives its milliseconds. */
export async function untilIdle(pid: number): Promise<number> {
  for (let waitedMs = 0; ; waitedMs += idleMs) {
    const before = cpuTicks(pid);
    await sleep(idleMs);
    if (cpuTicks(pid) - before <= 1) return waitedMs;
  }
}
