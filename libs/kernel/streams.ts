/** Statements whose input or output is too large to hold in memory. */
import { once } from 'node:events';
import { createWriteStream, writeFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import {
  type Bytes,
  eitherSignal,
  makeRoomForBuffers,
  type Peeked,
  peek,
  progressOf,
  untilAborted,
  withProgress,
} from '#common';
import { printSettings, quoteString, type Setting, toByteString } from '#sql';
import { openReader, openWriter } from './pipes.ts';
import type { KernelProcess, RunOptions } from './process.ts';
import type { KernelResult } from './protocol.ts';

/** More than a pipe holds, so once it is written the kernel has opened its end and will see ours close. */
const pipedBytesMin = 1 << 20;
const spoolBufferBytes = 4 << 20;

export function quotePath(path: string): string {
  return quoteString(toByteString(path));
}

export interface OutputStatement {
  readonly sql: string;
  readonly format: string;
  readonly settings: readonly Setting[];
}

export function outputClause(format: string, settings: readonly Setting[]): string {
  return settings.length > 0 ? `FORMAT ${format} SETTINGS ${printSettings(settings)}` : `FORMAT ${format}`;
}

/** Yields the statement's output, then throws its error if it has one. Leaving early kills the statement. */
export async function* streamOutput(
  process: KernelProcess,
  { sql, format, settings }: OutputStatement,
  options: RunOptions,
): AsyncGenerator<Uint8Array, KernelResult> {
  const path = await process.pipes.take();
  const { reader, finish } = openReader(path);
  const closed = new Promise((resolve) => reader.once('close', resolve));
  const left = new AbortController();
  const signal = options.signal ? eitherSignal(options.signal, left.signal) : left.signal;
  const result = process.run(`${sql} INTO OUTFILE ${quotePath(path)} APPEND ${outputClause(format, settings)}`, {
    ...options,
    signal: withProgress(signal, progressOf(options.signal)),
  });
  result.then(finish, finish);
  let giveRoomBack: (() => void) | undefined;
  try {
    for await (const chunk of reader.iterator({ destroyOnReturn: false })) {
      if (reader.bytesRead > pipedBytesMin) giveRoomBack ??= makeRoomForBuffers();
      yield chunk;
    }
    return await result;
  } finally {
    giveRoomBack?.();
    if (!reader.readableEnded) left.abort();
    // The kernel notices a kill only once its write returns.
    reader.resume();
    await closed;
    process.pipes.give(path);
  }
}

export interface InputOptions extends RunOptions {
  readonly seekable: boolean;
  /** May refuse the data, given a file that holds all of it or its first megabyte. */
  readonly inspect?: (quotedPath: string) => Promise<void>;
}

/**
 * Runs a statement that reads `data` from a path. If `data` fails or is refused, so does this, whatever the kernel made
 * of it. The caller then drops what the statement wrote.
 */
export async function streamInput(
  process: KernelProcess,
  statement: (quotedPath: string) => string,
  data: Bytes,
  { seekable, inspect, ...options }: InputOptions,
): Promise<KernelResult> {
  const { head, rest, ended } = await peek(data, pipedBytesMin);
  const giveRoomBack = ended ? undefined : makeRoomForBuffers();
  const refused = new AbortController();
  const signal = options.signal ? eitherSignal(options.signal, refused.signal) : refused.signal;
  const run = (path: string) =>
    process.run(statement(quotePath(path)), { ...options, signal: withProgress(signal, progressOf(options.signal)) });
  const loadBy = async (path: string) => {
    const isPiped = !ended && !seekable;
    if (inspect || !isPiped) writeFileSync(path, head);
    if (seekable && !ended)
      await pipeline(rest, createWriteStream(path, { flags: 'a', highWaterMark: spoolBufferBytes }));
    const inspecting = Promise.resolve(inspect?.(quotePath(path)));
    inspecting.catch((error) => refused.abort(error));
    const running = isPiped ? throughPipe(process, run, { head, rest: untilAborted(rest, refused.signal) }) : run(path);
    await Promise.allSettled([inspecting, running]);
    return inspecting.then(() => running);
  };
  return process.withScratchFile(loadBy).finally(giveRoomBack);
}

async function throughPipe(
  process: KernelProcess,
  run: (path: string) => Promise<KernelResult>,
  { head, rest }: Pick<Peeked, 'head' | 'rest'>,
): Promise<KernelResult> {
  const path = await process.pipes.take();
  const writer = openWriter(path);
  const closed = once(writer, 'close').catch(() => undefined);
  const result = run(path);
  // A reader that stops early, at a bad row or at the end of its document, must not leave us waiting to write.
  const stopped = result.then(
    () => writer.destroy(),
    () => writer.destroy(),
  );
  const fed = feed(writer, head, rest).finally(() => writer.destroy());
  try {
    return (await Promise.all([result, fed]))[0];
  } finally {
    await Promise.all([stopped, closed]);
    process.pipes.give(path);
  }
}

async function feed(writer: Socket, head: Uint8Array, rest: Bytes): Promise<void> {
  const write = (chunk: Uint8Array) => new Promise((resolve) => writer.write(chunk, resolve));
  await write(head);
  for await (const chunk of rest) {
    if (writer.destroyed) return;
    await write(chunk);
  }
}
