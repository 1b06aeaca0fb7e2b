import { setImmediate as tick } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { FairQueue } from './fair-queue.ts';

const never = new AbortController().signal;

test('clients take turns, whatever each has queued', async () => {
  const queue = new FairQueue('w', () => ({ runningMax: 1, waitingMax: 100 }));
  const first = await queue.enter('flood', never);
  const order = [];
  const run = (client: string) => queue.enter(client, never).then((leave) => order.push(client) && leave());
  const all = ['flood', 'flood', 'flood', 'flood', 'a', 'b', 'a'].map(run);
  first();
  await Promise.all(all);
  expect(order).toEqual(['flood', 'a', 'b', 'flood', 'a', 'flood', 'flood']);
  expect([queue.running, queue.waiting]).toEqual([0, 0]);
});

test('a full queue turns away the client that fills it', async () => {
  const queue = new FairQueue('w', () => ({ runningMax: 1, waitingMax: 3 }));
  await queue.enter('flood', never);
  const refused = [];
  for (const [index, client] of ['flood', 'flood', 'flood', 'polite', 'flood'].entries()) {
    queue.enter(client, never).catch((error) => refused.push([index, error.codeName]));
  }
  await tick();
  expect(refused).toEqual([2, 4].map((index) => [index, 'TOO_MANY_SIMULTANEOUS_QUERIES']));
});

test('a statement that is cancelled while it waits takes no place', async () => {
  const queue = new FairQueue('w', () => ({ runningMax: 1, waitingMax: 3 }));
  const [leave, cancel] = [await queue.enter('a', never), new AbortController()];
  const waiting = queue.enter('b', cancel.signal);
  cancel.abort(new Error('gone'));
  await expect(waiting).rejects.toThrow('gone');
  leave();
  leave();
  expect([queue.running, queue.waiting]).toEqual([0, 0]);
});
