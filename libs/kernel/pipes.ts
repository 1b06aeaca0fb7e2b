/** Named pipes, through which results and inserts stream with back pressure and without passing the host's heap. */
import { execFile } from 'node:child_process';
import { closeSync, constants, openSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';

const pipesPerBatch = 8;

export class PipePool {
  readonly #directory: string;
  readonly #free: string[] = [];
  #made = 0;

  constructor(directory: string) {
    this.#directory = directory;
  }

  async take(): Promise<string> {
    for (;;) {
      const path = this.#free.pop();
      if (path) return path;
      const paths = Array.from({ length: pipesPerBatch }, () => join(this.#directory, `pipe-${this.#made++}`));
      await promisify(execFile)('mkfifo', ['-m', '600', ...paths]);
      this.#free.push(...paths);
    }
  }

  /** Both ends must be closed by now. */
  give(path: string): void {
    this.#free.push(path);
  }
}

/** Opens the reading end. It reaches its end only after `finish`, whether or not the kernel ever opened the pipe. */
export function openReader(path: string): { readonly reader: Socket; finish(): void } {
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const keepOpen = openSync(path, constants.O_WRONLY | constants.O_NONBLOCK);
  return { reader: new Socket({ fd, readable: true, writable: false }), finish: () => closeSync(keepOpen) };
}

/** Opens the writing end without waiting for a reader. */
export function openWriter(path: string): Socket {
  const writer = new Socket({ fd: openSync(path, constants.O_RDWR | constants.O_NONBLOCK), readable: false });
  // Each write reports its own failure.
  return writer.on('error', () => undefined);
}
