/** Small cases that other warehouses got wrong. Each has its setup, a query and the right answer. */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { toByteString } from '#sql';
import { assertSame, type Report } from './report.ts';
import { routes } from './routes.ts';
import type { Target } from './target.ts';

interface Case {
  readonly id: string;
  readonly setup: readonly string[];
  readonly query: string;
  readonly expected: string;
}

/** A cube never changes an answer, so its case holds without it. */
const cubeStatement = /^(CREATE|SYSTEM SYNC) CUBE\b/;

export async function runCases(target: Target, report: Report, folder: string): Promise<void> {
  const cases: Case[] = JSON.parse(await readFile(join(folder, 'wrong-answers.json'), 'utf8'));
  for (const { id, setup, query, expected } of cases) {
    for (const [route, settings] of Object.entries(routes)) {
      await report.check(`${id} (${route})`, () =>
        target.inFreshDatabase(async (database) => {
          const run = (sql: string) => target.run(toByteString(sql), { ...settings, database });
          for (const sql of setup) if (!cubeStatement.test(sql)) await run(sql);
          assertSame((await run(query)).text, toByteString(expected));
        }),
      );
    }
  }
}
