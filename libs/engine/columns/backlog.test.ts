import { expect, test, vi } from 'vitest';
import { Backlog, type Chore } from './backlog.ts';

const choreOf = (key: string, costMs: number, fits: Chore['fits'] = () => true) => ({
  key,
  costMs,
  fits,
  run: vi.fn(async () => undefined),
});

/** Whether a query with these chores, one after the other, gets to do them. */
function isAdmitted(backlog: Backlog, ...chores: Chore[]): boolean {
  const query = new AbortController();
  try {
    for (const chore of chores) backlog.admit([chore], query.signal);
    return true;
  } catch {
    return false;
  } finally {
    query.abort();
  }
}

test('a query waits for cheap work, and for dear work only when it comes again', () => {
  const backlog = new Backlog(2);
  const [cheap, dear, further] = [choreOf('a', 1), choreOf('b', 100), choreOf('c', 100)];
  expect(isAdmitted(backlog, cheap)).toBe(true);
  expect([1, 2, 3].map(() => isAdmitted(backlog, dear, further))).toEqual([false, true, false]);
});

test('no repeat waits for hours of work', () => {
  const [backlog, chore] = [new Backlog(2), choreOf('a', 1e7)];
  expect([1, 2].map(() => isAdmitted(backlog, chore))).toEqual([false, false]);
});

test('refused work is done once its query is over', async () => {
  const [backlog, chore, query] = [new Backlog(2), choreOf('a', 100), new AbortController()];
  expect(() => backlog.admit([chore], query.signal)).toThrow('not in memory yet');
  expect(chore.run).not.toHaveBeenCalled();
  query.abort();
  await vi.waitFor(() => expect(chore.run).toHaveBeenCalledOnce(), { timeout: 10_000 });
});

test('columns in use are evicted only once the kernel has spent far more than the load costs', () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  const backlog = new Backlog(2);
  const chore = choreOf('a', 100, (sparedSinceMs) => sparedSinceMs >= performance.now());
  const query = new AbortController();
  expect(() => backlog.admit([chore], query.signal)).toThrow('no room');
  expect([1, 2].map(() => isAdmitted(backlog, chore))).toEqual([false, false]);
  vi.advanceTimersByTime(600);
  query.abort();
  expect(isAdmitted(backlog, chore)).toBe(true);
  vi.useRealTimers();
});
