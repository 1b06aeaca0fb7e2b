/** ClickHouse's own SQL tests: each NAME.sql must print NAME.reference. */
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { brief, firstDifference, type Report } from './report.ts';
import { type Step, stepsOf } from './script.ts';
import type { Answer, Target } from './target.ts';

export interface StatelessFlags {
  readonly list?: string;
  readonly only: string;
  readonly codes?: boolean;
}

async function namesIn(folder: string, { list, only }: StatelessFlags): Promise<string[]> {
  const names = list
    ? (await readFile(list, 'utf8')).split(/\s+/).filter(Boolean)
    : (await readdir(folder)).filter((file) => file.endsWith('.sql')).map((file) => file.slice(0, -'.sql'.length));
  return names.filter((name) => new RegExp(only).test(name));
}

function faultOf({ errors }: Step, { isError, text }: Answer, { codes }: StatelessFlags): string | undefined {
  if (errors.length === 0) return isError ? brief(text) : undefined;
  if (!isError) return `no error, where ${errors.join(' or ')} is due`;
  const isDue = errors.some((error) => text.includes(`Code: ${error}.`) || text.includes(`(${error})`));
  return codes && !isDue ? `${errors.join(' or ')} is due, not ${brief(text)}` : undefined;
}

async function runTest(target: Target, path: string, database: string, flags: StatelessFlags): Promise<void> {
  const [script, reference] = await Promise.all([
    readFile(`${path}.sql`, 'latin1'),
    readFile(`${path}.reference`, 'latin1'),
  ]);
  const parameters: Record<string, string> = { session_id: database, database, max_threads: '1' };
  const sqlOfLines: string[] = [];
  let output = '';
  for (const step of stepsOf(script)) {
    const answer = await target.send(step.sql, { ...parameters, wait_end_of_query: '1' });
    const fault = faultOf(step, answer, flags);
    if (fault) throw new Error(`${fault}\n    in: ${brief(step.sql)}`);
    // A parameter of the request would override what the script has chosen for its session.
    if (/^USE\b/i.test(step.sql)) delete parameters.database;
    if (/^SET\b.*\bmax_threads\b/is.test(step.sql)) delete parameters.max_threads;
    const text = step.echo + (answer.isError ? '' : answer.text.replaceAll(database, 'default'));
    output += text;
    for (const _ of text.matchAll(/\n/g)) sqlOfLines.push(step.sql);
  }
  const difference = firstDifference(output, reference);
  if (difference) throw new Error(`${difference.text}\n    in: ${brief(sqlOfLines[difference.line] ?? 'the end')}`);
}

export async function runStateless(target: Target, report: Report, folder: string, flags: StatelessFlags) {
  for (const name of await namesIn(folder, flags)) {
    await report.check(name, () =>
      target.inFreshDatabase((database) => runTest(target, join(folder, name), database, flags)),
    );
  }
}
