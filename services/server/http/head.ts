/** A response's headers, with those that count a statement's work: its summary, and its progress while it runs. */
import type { ServerResponse } from 'node:http';
import { Progress } from '#common';
import type { ReadStatistics } from '#planner';
import { displayName } from '../doors.ts';
import { isSet, numberIn, type Parameters } from './parameters.ts';

export interface Work extends ReadStatistics {
  readonly written?: { readonly rows: number; readonly bytes: number };
}

const intervalMs = { usual: 100, min: 10, max: 2 ** 30 };

export class Head {
  readonly #response: ServerResponse;
  readonly #parameters: Parameters;
  readonly #startedMs = performance.now();
  readonly #fields: Record<string, string | number> = {
    'X-ClickHouse-Timezone': 'UTC',
    'X-ClickHouse-Server-Display-Name': displayName,
    // A result is data, whatever it looks like.
    'X-Content-Type-Options': 'nosniff',
  };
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

  set(name: string, value: string | number): void {
    this.#fields[name] = value;
  }

  /** Comes right before the first of the body. `work` is known only if the statement is over. */
  send(status: number, work?: Work): void {
    const response = this.#response;
    clearInterval(this.#timer);
    const counts = this.#counts(work);
    this.set('X-ClickHouse-Summary', counts);
    if (this.#progress) this.set('X-ClickHouse-Progress', counts);
    // Node can only send a whole head. Its status line becomes the value of this header.
    if (this.#hasBegun) response.socket?.write('X-Cubehouse-Status: ');
    response.writeHead(status, this.#fields);
  }

  /** Sends the head with a whole body. */
  end(status: number, body: Uint8Array, work?: Work): void {
    this.set('Content-Length', body.length);
    this.send(status, work);
    this.#response.end(body);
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
    const bytesRead = Math.max(work?.bytesRead ?? 0, sofar?.bytes ?? 0);
    const { rows = 0, bytes = 0 } = work?.written ?? {};
    return (
      `{"read_rows":"${rowsRead}","read_bytes":"${bytesRead}","written_rows":"${rows}","written_bytes":"${bytes}",` +
      `"total_rows_to_read":"${Math.max(rowsRead, sofar?.rowsToRead ?? 0)}",` +
      (work?.written ? `"result_rows":"${rows}","result_bytes":"${bytes}",` : '') +
      `"elapsed_ns":"${Math.round(1e6 * (performance.now() - this.#startedMs))}"}`
    );
  }
}
