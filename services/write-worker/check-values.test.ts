import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { checkValues } from './check-values.ts';

const vocabulary = { findFunction: (name) => ({ name, deterministic: name !== 'file' }) };

async function checked(values: string, at: number) {
  const bytes = Buffer.from(values);
  const chunks = Readable.from([bytes.subarray(0, at), bytes.subarray(at)]);
  const [{ text, ends }] = await Readable.from(checkValues(chunks, ['a', 'b'], vocabulary)).toArray();
  return ends.map((end, index) =>
    Buffer.from(text.slice(ends[index - 1] ?? 0, end), 'latin1')
      .toString()
      .replace(/^[\s,]*\( */, '('),
  );
}

test('rows read the same wherever the body is split', async () => {
  const values = `(1,'a''\\'),(é'), -- ( '\n(-1e-3,[(1,2)]) /* ) */ (f(/*'*/2),NULL) # )\n, (x'41',$$'),($$); -- end`;
  const whole = await checked(values, 0);
  expect(whole).toEqual([`(1,'a''\\'),(é')`, '(-1e-3,[(1,2)])', '(f(2),NULL)', `('A','\\'),(')`]);
  for (let at = 1; at <= values.length; at++) expect(await checked(values, at)).toEqual(whole);
});

test('a refused function is found wherever the body is split', async () => {
  const values = `(1, '\\\\'), (2, file('x'))`;
  for (let at = 0; at <= values.length; at++) {
    await expect(checked(values, at)).rejects.toThrow('Function file is not allowed in Cubehouse (at row 2, column b)');
  }
});
