/** The Cubehouse under test: one that is started here, or one that already runs. */
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Child } from '../services/cli/local/child.ts';

export interface TargetFlags {
  readonly cluster?: boolean;
  readonly url?: string;
}

export type Parameters = Readonly<Record<string, string>>;

export interface Answer {
  /** A byte string: the result, or the error's text. */
  readonly text: string;
  readonly isError: boolean;
  readonly route?: string;
}

const statementMsMax = 60_000;

export class Target {
  readonly #url: string;
  readonly #parameters: Parameters;
  readonly stop: () => Promise<void>;

  constructor(url: string, { cluster }: TargetFlags, stop = async () => {}) {
    this.#url = url;
    this.#parameters = cluster ? { min_rows_to_split: '0' } : {};
    this.stop = stop;
  }

  /** `sql` is a byte string. With `data`, it travels in the URL. */
  async send(sql: string, parameters: Parameters = {}, data?: Buffer): Promise<Answer> {
    const search = new URLSearchParams({ ...this.#parameters, ...parameters, ...(data && { query: sql }) });
    try {
      const response = await fetch(`${this.#url}/?${search}`, {
        method: 'POST',
        headers: { 'Accept-Encoding': 'identity' },
        body: new Uint8Array(data ?? Buffer.from(sql, 'latin1')),
        signal: AbortSignal.timeout(statementMsMax),
      });
      const text = Buffer.from(await response.arrayBuffer()).toString('latin1');
      return { text, isError: !response.ok, route: response.headers.get('x-cubehouse-route') ?? undefined };
    } catch (error) {
      throw new Error(`No whole answer (${(error as Error).message}) to: ${sql.slice(0, 300)}`);
    }
  }

  /** Throws unless the statement succeeds. */
  async run(sql: string, parameters: Parameters = {}, data?: Buffer): Promise<Answer> {
    const answer = await this.send(sql, parameters, data);
    if (answer.isError) throw new Error(`${answer.text.trim()} in: ${sql.slice(0, 300)}`);
    return answer;
  }

  async inFreshDatabase<T>(work: (database: string) => Promise<T>): Promise<T> {
    const database = `test_${crypto.randomUUID().slice(0, 8)}`;
    await this.run(`CREATE DATABASE ${database}`);
    try {
      return await work(database);
    } finally {
      await this.send(`DROP DATABASE IF EXISTS ${database}`);
    }
  }
}

export async function openTarget(flags: TargetFlags): Promise<Target> {
  if (flags.url) return new Target(flags.url, flags);
  const folder = await mkdtemp(join(tmpdir(), 'cubehouse-conformance-'));
  const cli = fileURLToPath(new URL('../services/cli/main.js', import.meta.url));
  const child = new Child({
    name: 'Cubehouse',
    program: process.execPath,
    args: [cli, flags.cluster ? 'cluster' : 'serve', '--data', join(folder, 'data'), '--port', '0'],
    // Otherwise the kernel would answer every query that is asked only once.
    env: {
      ...process.env,
      CUBEHOUSE_LOAD_WAIT_MS: '1000000',
      PATH: `${process.env.PATH}${delimiter}${resolve('.tools/bin')}`,
    },
    logPath: join(folder, 'log'),
  });
  async function stop() {
    await child.stop();
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }
  // A cluster that is killed outright would leave its members running.
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stop().finally(() => process.exit(1)));
  return new Target(await child.until(() => /ready at (\S+)\n/.exec(child.output)?.[1]), flags, stop);
}
