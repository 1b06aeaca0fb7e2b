import { once } from 'node:events';
import { connect } from 'node:net';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { QueryError } from '#common';
import { readWorkerMethods, remoteReadWorker } from '#read-worker';
import { listen } from '#role';
import { RpcClient, RpcServer, Unreachable } from '#rpc';

const options = { host: '127.0.0.1', port: 0, drainSeconds: 5 };
const { signal } = new AbortController();
const megabyte = Buffer.alloc(1 << 20, 'x');

let client;
let listener;
let rpc;
let worker;
let state;

const methods = {
  echo: async (value) => ({ value }),
  count: async (_, data) => ({ value: (await buffer(data)).length }),
  fail: async () => Promise.reject(new QueryError('BAD_ARGUMENTS', 'No')),
  select: (...args) => worker.select(...args),
  async wait(_args, _data, running) {
    state.waiting = running;
    await Promise.race([once(running, 'abort'), new Promise((resolve) => (state.release = resolve))]);
    return { value: 'released' };
  },
  async flood() {
    async function* body() {
      for (; state.sent < 100; state.sent++) yield megabyte;
      return 'all';
    }
    return { value: null, body: body() };
  },
};
const call = (method: string, args = null, more = {}) =>
  client.call(listener.rpcUrl, method, args, { signal, ...more });

beforeEach(async () => {
  state = { sent: 0 };
  rpc = new RpcServer('secret', methods);
  listener = await listen(options, { rpc });
  client = new RpcClient('secret');
});

afterEach(async () => {
  await listener.close();
  client.close();
});

test('one link serves call after call, whatever became of the last', async () => {
  const accept = vi.spyOn(rpc, 'accept');
  const long = 'é'.repeat(1 << 19);
  expect(await call('echo', long)).toBe(long);
  await expect(call('fail')).rejects.toMatchObject({ codeName: 'BAD_ARGUMENTS' });
  expect(await call('count', null, { data: Readable.from([megabyte, Buffer.alloc(0), megabyte]) })).toBe(2 << 20);
  expect(await call('count')).toBe(0);
  expect(accept).toHaveBeenCalledOnce();
  for (const data of [[Buffer.from('unread')], Array(50).fill(megabyte)]) {
    await expect(call('fail', null, { data: Readable.from(data) })).rejects.toThrow('No');
    expect(await call('count', null, { data: Readable.from([Buffer.from('abc')]) })).toBe(3);
  }
});

test('a cancelled call ends at the callee, also after large arguments', async () => {
  const controller = new AbortController();
  const waiting = call('wait', 'x'.repeat(1 << 20), { signal: controller.signal });
  await vi.waitFor(() => expect(state.waiting).toBeDefined(), 10_000);
  controller.abort(new Error('Enough'));
  await expect(waiting).rejects.toThrow('Enough');
  await vi.waitFor(() => expect(state.waiting.aborted).toBe(true), 10_000);
});

test('a reader that waits holds the sender back', async () => {
  const { body } = await client.stream(listener.rpcUrl, 'flood', null, { signal });
  for (let round = 0; round < 200; round++) await call('echo');
  expect(state.sent).toBeLessThan(50);
  expect((await buffer(body)).length).toBe(100 << 20);
});

test('a callee that stops finishes its calls, and takes no more', async () => {
  const waiting = call('wait');
  await call('echo');
  await vi.waitFor(() => expect(state.waiting).toBeDefined(), 10_000);
  const closing = listener.close();
  state.release();
  expect(await waiting).toBe('released');
  await closing;
  await expect(call('echo')).rejects.toBeInstanceOf(Unreachable);
});

test('a caller needs the secret and the path', async () => {
  const stranger = new RpcClient('another');
  await expect(stranger.call(listener.rpcUrl, 'echo', 1, { signal })).rejects.toThrow('CUBEHOUSE_CLUSTER_SECRET');
  await expect(client.call(`${listener.url}/rpc/0`, 'echo', 1, { signal })).rejects.toThrow('404');
});

test('a worker gets the same object for a scan that comes again, and asks for one that it has forgotten', async () => {
  const seen = [];
  const select = async ({ tables }) => ({ route: 'compiled', body: Buffer.of(seen.push(tables[0])), statistics: {} });
  const remote = remoteReadWorker(client, listener.rpcUrl);
  const scan = { id: 't', parts: [] };
  for (const round of [1, 2]) {
    worker = readWorkerMethods({ select });
    for (let query = 0; query < 4; query++) await remote.select({ tables: [scan] }, {}, signal);
    expect(seen).toEqual(Array(4 * round).fill(scan));
    expect(seen.at(-1)).toBe(seen.at(-3));
  }
});

test('busy connections do not keep new ones from being accepted', async () => {
  const served = new Set();
  let requests = 0;
  const door = (message, response) => {
    if (served.add(message.socket).size < 200) requests++;
    response.end('x');
  };
  const { url, close } = await listen(options, { door });
  const sockets = Array.from({ length: 200 }, () => {
    const socket = connect(Number(new URL(url).port), '127.0.0.1');
    const ask = () => socket.write('GET / HTTP/1.1\r\nHost: localhost\r\n\r\n');
    return socket.on('connect', ask).on('data', ask);
  });
  await vi.waitFor(() => expect(served.size).toBe(200), 30_000);
  for (const socket of sockets) socket.destroy();
  await close();
  // Serving every ready request before each accept would take about 10,000.
  expect(requests).toBeLessThan(2000);
});
