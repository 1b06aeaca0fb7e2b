/** Writes a statement's outcome. A result that is cut off never looks complete. */
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import type { QueryError } from '#common';
import type { ReadStatistics } from '#planner';
import type { Answer } from '../server.ts';
import { errorText, statusOf } from './errors.ts';

/** The status is sent once this much is ready, so an early error still gets its own. */
const heldBytesMax = 1 << 20;
/** The same, when the client asks to wait for the end of the query. */
const awaitedBytesMax = 256 << 20;
const stallMsMax = 300_000;
const plainText = 'text/plain; charset=UTF-8';

export class Response {
  readonly #response: ServerResponse;
  readonly #started = process.hrtime.bigint();
  #exceptionTag = '';

  constructor(response: ServerResponse) {
    this.#response = response;
    response.setHeader('X-ClickHouse-Timezone', 'UTC');
    // A result is data, whatever it looks like.
    response.setHeader('X-Content-Type-Options', 'nosniff');
  }

  async send(outcome: Answer, waitsForEnd: boolean, signal: AbortSignal): Promise<void> {
    const response = this.#response;
    response.setHeader('X-Cubehouse-Version', outcome.version);
    if (outcome.kind === 'done') {
      response.setHeader('Content-Type', plainText);
      return this.#end([], { rowsRead: 0, bytesRead: 0 }, outcome.written?.rows, outcome.written?.bytes);
    }
    const { result, format } = outcome;
    response.setHeader('Content-Type', format.contentType);
    response.setHeader('X-ClickHouse-Format', format.name);
    response.setHeader('X-Cubehouse-Route', result.route);
    if ('statistics' in result) return this.#end([result.body], result.statistics);

    const held: Uint8Array[] = [];
    let heldBytes = 0;
    try {
      for (;;) {
        const next = await result.body.next();
        if (next.done) return this.#end(held, next.value);
        held.push(next.value);
        heldBytes += next.value.length;
        if (heldBytes > (waitsForEnd ? awaitedBytesMax : heldBytesMax)) await this.#stream(held.splice(0), signal);
      }
    } finally {
      await result.body.return({ rowsRead: 0, bytesRead: 0 });
    }
  }

  fail(error: QueryError, version: string): void {
    const response = this.#response;
    const text = errorText(error, version);
    if (!response.headersSent) {
      response
        .writeHead(statusOf(error), { 'Content-Type': plainText, 'X-ClickHouse-Exception-Code': error.code })
        .end(text);
      return;
    }
    const tag = this.#exceptionTag;
    const trailer = `\r\n__exception__\r\n${tag}\r\n${text}${Buffer.byteLength(text)} ${tag}\r\n__exception__\r\n`;
    // Closing without the last chunk tells even a client that knows nothing of the trailer.
    response.write(trailer, () => response.socket?.end());
  }

  async #stream(chunks: readonly Uint8Array[], signal: AbortSignal): Promise<void> {
    const response = this.#response;
    if (!response.headersSent) {
      this.#exceptionTag = randomBytes(8).toString('hex');
      response.setHeader('X-ClickHouse-Exception-Tag', this.#exceptionTag);
    }
    for (const chunk of chunks) response.write(chunk);
    if (response.writableNeedDrain) await this.#drained(signal);
  }

  /** A client that has stopped reading holds a place in a queue, so it is not waited for without end. */
  async #drained(signal: AbortSignal): Promise<void> {
    const timer = setTimeout(() => this.#response.destroy(), stallMsMax);
    await once(this.#response, 'drain', { signal }).finally(() => clearTimeout(timer));
  }

  #end(
    chunks: readonly Uint8Array[],
    { rowsRead, bytesRead }: ReadStatistics,
    rowsWritten = 0,
    bytesWritten = 0,
  ): void {
    const response = this.#response;
    if (!response.headersSent) {
      const summary = {
        read_rows: rowsRead,
        read_bytes: bytesRead,
        written_rows: rowsWritten,
        written_bytes: bytesWritten,
        total_rows_to_read: rowsRead,
        elapsed_ns: process.hrtime.bigint() - this.#started,
      };
      const members = Object.entries(summary).map(([name, value]) => `"${name}":"${value}"`);
      response.setHeader('X-ClickHouse-Summary', `{${members.join(',')}}`);
    }
    response.end(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks));
  }
}
