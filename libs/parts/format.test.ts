import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { afterAll, expect, test } from 'vitest';
import { openStore } from '#vfs';
import { packPart, unpackPart } from './index.ts';

const root = await mkdtemp(join(tmpdir(), 'cubehouse-parts-'));
const store = await openStore(join(root, 'store'), {});
let names = 0;
afterAll(() => rm(root, { recursive: true }));

async function newFolder() {
  const folder = join(root, String(names++));
  await mkdir(folder);
  return folder;
}

const filesOf = (sizes: number[]) =>
  Object.fromEntries(sizes.map((size, index) => [`f${index}.bin`, Buffer.alloc(size, `file ${index}.`).toString()]));

async function pack(files: Record<string, string>) {
  const folder = await newFolder();
  for (const [name, text] of Object.entries(files)) await writeFile(join(folder, name), text);
  return packPart(store, `part-${names++}`, folder, [], new AbortController().signal);
}

async function unpack(part) {
  const folder = await newFolder();
  await unpackPart(store, part, folder);
  const read = async (name: string) => [name, await readFile(join(folder, name), 'utf8')];
  return Object.fromEntries(await Promise.all((await readdir(folder)).map(read)));
}

async function altered(part, alter: (bytes: Buffer) => unknown) {
  const bytes = await buffer(await store.get(part.objectKey));
  alter(bytes);
  const objectKey = `part-${names++}`;
  await store.put(objectKey, bytes);
  return { ...part, objectKey };
}

test.each([[[0]], [[1, 0, 5]], [[2 ** 20]], [[2 ** 20 - 1, 1, 0, 2 ** 21 + 1, 3]]])(
  'files of %j bytes',
  async (sizes) => {
    const files = filesOf(sizes);
    expect(await unpack(await pack(files))).toEqual(files);
  },
);

test('a change to any byte is noticed', async () => {
  const part = await pack(filesOf([3, 4]));
  for (let at = 0; at < part.objectBytes; at++) {
    await expect(unpack(await altered(part, (bytes) => bytes[at]++))).rejects.toThrow(/damaged|has part format/);
  }
});

test('a later format is refused by its number', async () => {
  const part = await altered(await pack(filesOf([1])), (bytes) => bytes.writeUInt32LE(3, bytes.length - 8));
  await expect(unpack(part)).rejects.toThrow('has part format 3; this Cubehouse reads up to 2');
});

test('format 1, which differs only in having no projections, still opens', async () => {
  const part = await altered(await pack(filesOf([1, 5])), (bytes) => bytes.writeUInt32LE(1, bytes.length - 8));
  expect(await unpack(part)).toEqual(await unpack(await pack(filesOf([1, 5]))));
});
