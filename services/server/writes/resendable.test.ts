import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { resendable } from './resendable.ts';

const data = () => resendable(Buffer.from('a'), Readable.from([Buffer.from('b'), Buffer.from('c')]));

test('a failed attempt that reads on takes nothing from the next', async () => {
  const { read, rewind } = data();
  const failed = read()[Symbol.asyncIterator]();
  await failed.next();
  expect(rewind()).toBe(true);
  await expect(failed.next()).rejects.toThrow('another worker');
  expect(await text(read())).toBe('abc');
  expect(rewind()).toBe(false);
});
