import { rm } from 'node:fs/promises';
import { QueryError } from '#common';
import type { KernelLimits } from './config.ts';
import { KernelProcess } from './process.ts';
import { readVocabulary, type Vocabulary } from './vocabulary.ts';

export interface KernelOptions extends KernelLimits {
  /** Scratch space, emptied at the start. */
  readonly directory: string;
}

/** Embedded ClickHouse in a supervised child process: a crash costs the running statements and nothing else. */
export class Kernel {
  readonly vocabulary: Vocabulary;
  readonly #options: KernelOptions;
  #process: KernelProcess;
  #restart: Promise<KernelProcess> | undefined;
  #closed = false;

  static async start(options: KernelOptions): Promise<Kernel> {
    await rm(options.directory, { recursive: true, force: true, maxRetries: 3 });
    const process = await KernelProcess.start(options.directory, options);
    return new Kernel(options, process, await readVocabulary(process));
  }

  private constructor(options: KernelOptions, process: KernelProcess, vocabulary: Vocabulary) {
    this.#options = options;
    this.#process = process;
    this.vocabulary = vocabulary;
  }

  /** The running process, started anew if the last one ended. */
  async process(): Promise<KernelProcess> {
    if (this.#closed) throw new QueryError('ABORTED', 'The server is shutting down');
    if (this.#process.alive) return this.#process;
    this.#restart ??= KernelProcess.start(this.#options.directory, this.#options)
      .then((process) => {
        this.#process = process;
        return process;
      })
      .finally(() => {
        this.#restart = undefined;
      });
    return this.#restart;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#restart?.catch(() => undefined);
    await this.#process.stop();
  }
}
