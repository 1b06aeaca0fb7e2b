import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Kernel } from './kernel.ts';

test('what a failed statement wrote shows in no later result', async () => {
  const directory = await mkdtemp(join(tmpdir(), 'cubehouse-test-'));
  const kernel = await Kernel.start({ directory, memoryBytesMax: 2 ** 31 });
  try {
    const process = await kernel.process();
    const failing = 'SELECT intDiv(1, number - 900000) FROM numbers(1e6) FORMAT Native SETTINGS max_threads = 1';
    for (let round = 0; round < 3; round++) {
      await expect(process.run(failing)).rejects.toThrow('Division by zero');
      const results = await Promise.all(Array.from({ length: 8 }, () => process.run('SELECT 42')));
      expect(results.map(({ bytes }) => bytes.length)).toEqual(new Array(8).fill(3));
    }
  } finally {
    await kernel.close();
    await rm(directory, { recursive: true, force: true });
  }
});
