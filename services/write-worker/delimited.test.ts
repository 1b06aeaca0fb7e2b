import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { checkQuotesClose } from './delimited.ts';

const splits = (csv: string) =>
  Array.from({ length: csv.length + 1 }, (_, at) => () => {
    const chunks = [csv.slice(0, at), csv.slice(at)].map((part) => Buffer.from(part));
    return text(checkQuotesClose(Readable.from(chunks), ','));
  });

test.each(['"a",""\n', '1,"a,"\n', '1,"a\n"\r\n', '1,5" disk\n', '"a,""b"" c",""""\n', '1,"a," ,2\n'])(
  '%j passes wherever it is split',
  async (csv) => {
    for (const read of splits(csv)) expect(await read()).toBe(csv);
  },
);

test.each(['"a\n', '"a",1\n2,"b\n3,c\n', '1,"a ""b""\n', '1,"""a\n'])(
  '%j is refused wherever it is split',
  async (csv) => {
    for (const read of splits(csv)) await expect(read()).rejects.toThrow('ends inside the quoted value');
  },
);
