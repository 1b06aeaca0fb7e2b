import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, test } from 'vitest';
import { listen } from './listener.ts';

test('a connection that has sent nothing is closed at shutdown, and not drained', async () => {
  const listener = await listen({ host: '127.0.0.1', port: 0, drainSeconds: 3600 }, {});
  const socket = connect(Number(new URL(listener.url).port), '127.0.0.1').resume();
  await once(socket, 'connect');
  await fetch(`${listener.url}/ping`);
  await Promise.all([listener.close(), once(socket, 'close')]);
  expect(socket.destroyed).toBe(true);
});
