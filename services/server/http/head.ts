/** The headers that count a statement's work: its summary, and its progress while it runs. */
import type { ServerResponse } from 'node:http';
import { Progress } from '#common';
import type { ReadStatistics } from '#planner';
import { isSet, numberIn, type Parameters } from './parameters.ts';

export interface Work extends ReadStatistics {
  readonly written?: { readonly rows: number; readonly bytes: number };
}

const intervalMs = { usual: 100, min: 10, max: 2 ** 30 };

export class Head {
  readonly #response: ServerResponse;
  readonly #parameters: Parameters;
  readonly #started = process.hrtime.bigint();
  #progress: Progress | undefined;
  #timer: NodeJS.Timeout | undefined;
  #hasBegun = false;

  constructor(response: ServerResponse, parameters: Parameters) {
    this.#response = response;
    this.#parameters = parameters;
  }

  /** If the client asked, sends a header now and then, which also keeps proxies from closing the connection. */
  reportProgress(): Progress | undefined {
    if (!isSet(this.#parameters, 'send_progress_in_http_headers')) return undefined;
    const given = numberIn(this.#parameters, 'http_headers_progress_interval_ms') ?? intervalMs.usual;
    this.#timer = setInterval(() => this.#sendProgress(), Math.min(Math.max(given, intervalMs.min), intervalMs.max));
    this.#response.once('close', () => clearInterval(this.#timer));
    this.#progress = new Progress();
    return this.#progress;
  }

  /** Comes right before the first of the body. `work` is known only if the statement is over. */
  finish(work?: Work): void {
    const response = this.#response;
    clearInterval(this.#timer);
    const counts = this.#counts(work);
    response.setHeader('X-ClickHouse-Summary', counts);
    if (this.#progress) response.setHeader('X-ClickHouse-Progress', counts);
    // Node can only send a whole head. Its status line becomes the value of this header.
    if (this.#hasBegun) response.socket?.write('X-Cubehouse-Status: ');
  }

  #sendProgress(): void {
    // There is no socket while an earlier response on the connection is under way.
    const { socket } = this.#response;
    if (!socket?.writable || socket.writableNeedDrain) return;
    socket.write(`${this.#hasBegun ? '' : 'HTTP/1.1 200 OK\r\n'}X-ClickHouse-Progress: ${this.#counts()}\r\n`);
    this.#hasBegun = true;
  }

  #counts(work?: Work): string {
    const sofar = this.#progress?.total;
    // At its end the kernel tells only the size of its result, which may be less than it was seen to read.
    const rowsRead = Math.max(work?.rowsRead ?? 0, sofar?.rows ?? 0);
    const counts = {
      read_rows: rowsRead,
      read_bytes: Math.max(work?.bytesRead ?? 0, sofar?.bytes ?? 0),
      written_rows: work?.written?.rows ?? 0,
      written_bytes: work?.written?.bytes ?? 0,
      total_rows_to_read: Math.max(rowsRead, sofar?.rowsToRead ?? 0),
      ...(work?.written && { result_rows: work.written.rows, result_bytes: work.written.bytes }),
      elapsed_ns: process.hrtime.bigint() - this.#started,
    };
    return `{${Object.entries(counts).map(([name, value]) => `"${name}":"${value}"`)}}`;
  }
}
