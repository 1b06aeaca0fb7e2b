/** Small cases that other warehouses got wrong. Each has its setup, a query and the right answer. */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { toByteString } from '#sql';
import { assertSame, type Report } from './report.ts';
import { cacheRoute, cubeRoutes, rawRoutes } from './routes.ts';
import type { Parameters, Target } from './target.ts';

interface Case {
  readonly id: string;
  readonly setup: readonly string[];
  readonly query: string;
  readonly expected: string;
}

const routes = { ...rawRoutes, ...cubeRoutes, cache: cacheRoute };

/** Gives the route that answered last. */
function runCase(target: Target, { setup, query, expected }: Case, settings: Parameters): Promise<string | undefined> {
  return target.inFreshDatabase(async (database) => {
    const parameters = { ...settings, database };
    async function ask() {
      const { text, route } = await target.run(toByteString(query), parameters);
      assertSame(text, toByteString(expected));
      return route;
    }
    for (const sql of setup) {
      // This leaves the cache an answer that the statement may make stale. Before its tables exist, the query fails.
      if (settings === cacheRoute) await target.send(toByteString(query), parameters);
      await target.run(toByteString(sql), parameters);
    }
    if (settings === cacheRoute) await ask();
    return ask();
  });
}

export async function runCases(target: Target, report: Report, folder: string): Promise<void> {
  const cases: Case[] = JSON.parse(await readFile(join(folder, 'wrong-answers.json'), 'utf8'));
  const served = new Set<string>();
  for (const it of cases) {
    for (const [name, settings] of Object.entries(routes)) {
      await report.check(`${it.id} (${name})`, async () => {
        const route = await runCase(target, it, settings);
        if (route === name) served.add(`${it.id} ${name}`);
        if (name in rawRoutes && (route === 'cube' || route === 'cache')) throw new Error(`It took the route ${route}`);
      });
    }
  }
  const withCubes = cases.filter(({ setup }) => setup.some((sql) => /^CREATE CUBE\b/.test(sql)));
  for (const [route, candidates] of [
    ['cube', withCubes],
    ['cache', cases],
  ] as const) {
    const ids = (isServed: boolean) =>
      candidates.flatMap(({ id }) => (served.has(`${id} ${route}`) === isServed ? id : []));
    const listed = (list: readonly string[]) => list.join(', ') || 'none';
    const names = route === 'cube' ? `: ${listed(ids(true))}` : '';
    console.log(`The ${route} served ${ids(true).length} of ${candidates.length}${names}.`);
    console.log(`It left: ${listed(ids(false))}.`);
  }
}
