/** Finishes a query from its partial results: on the compiled engine if that can, and else on the kernel. */
import { createWriteStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { type Bytes, onceAborted, present } from '#common';
import { givenTable } from '#engine';
import { decodeNative, streamQuery } from '#kernel';
import { localDatabase } from '#parts';
import {
  anyFieldType,
  fileSource,
  nothingRead,
  type QueryResult,
  type ReadOptions,
  type ReadStatistics,
  type Route,
  type Split,
  unlessDeclined,
} from '#planner';
import { printQuery } from '#sql';
import type { Context } from '../context.ts';
import { primed } from './primed.ts';

/** One share's whole result, in memory or in a file. */
export interface PartialResult {
  readonly route: Route;
  readonly statistics: ReadStatistics;
  readonly data: Uint8Array | string;
  readonly bytes: number;
}

const heldBytesMax = 16 << 20;

export const routeOf = (results: readonly { readonly route: Route }[]): Route =>
  results.some(({ route }) => route === 'compiled') ? 'compiled' : 'kernel';

/** The file lasts as long as the statement. */
async function toFile(data: Bytes | Uint8Array[], { kernel, signal }: Context): Promise<string> {
  const { path, remove } = (await kernel.process()).scratchFile();
  await pipeline(data, createWriteStream(path)).finally(() => onceAborted(signal, remove));
  return path;
}

export async function receive(given: QueryResult, context: Context): Promise<PartialResult> {
  const result = await primed(given, context.signal, heldBytesMax);
  const { route } = result;
  if ('statistics' in result)
    return { route, statistics: result.statistics, data: result.body, bytes: result.body.length };
  const { body } = result;
  let statistics = nothingRead;
  async function* chunks() {
    statistics = yield* body;
  }
  const data = await toFile(chunks(), context);
  return { route, statistics, data, bytes: (await stat(data)).size };
}

async function onEngine(
  split: Split,
  partials: readonly PartialResult[],
  options: ReadOptions,
  context: Context,
): Promise<Uint8Array | undefined> {
  const { engine, database, signal } = context;
  const held = partials.flatMap(({ data }) => (typeof data === 'string' ? [] : [data]));
  const table = givenTable(split.fields);
  if (!engine || !options.useCompiledEngine || !table || held.length < partials.length) return undefined;
  const final = split.final({ kind: 'table', database: localDatabase(table), name: table.name });
  if (final.kind !== 'select') return undefined;
  const query = { ...final, settings: final.settings?.filter((setting) => setting !== anyFieldType) };
  const fragment = { query, tables: [table], database, settings: [] };
  const answer = await unlessDeclined(engine.run(fragment, options, signal, held.flatMap(decodeNative)));
  return answer?.kind === 'written' ? answer.body : undefined;
}

export async function runSecondStage(
  split: Split,
  partials: readonly PartialResult[],
  options: ReadOptions,
  context: Context,
): Promise<QueryResult> {
  const { kernel, kernelSettings: settings, database, signal } = context;
  const total = (figure: keyof ReadStatistics) => partials.reduce((sum, { statistics }) => sum + statistics[figure], 0);
  const statistics = { rowsRead: total('rowsRead'), bytesRead: total('bytesRead') };
  const route = routeOf(partials);
  const written = route === 'compiled' && (await onEngine(split, partials, options, context));
  if (written) return { route, body: written, statistics };

  const paths = await Promise.all(
    partials.map(({ data }) => (typeof data === 'string' ? data : toFile([data], context))),
  );
  const names = paths.map((path) => basename(path));
  const files = `${dirname(present(paths[0]))}/${names.length > 1 ? `{${names}}` : names}`;
  const sql = printQuery(split.final(fileSource(files, split.structure, split.format)));
  async function* body() {
    yield* streamQuery(await kernel.process(), { sql, format: options.format, settings }, { database, signal });
    return statistics;
  }
  return { route, body: body() };
}
