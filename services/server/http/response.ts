/** Writes a statement's outcome. A result that is cut off never looks complete. */
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import { type Bytes, makeRoomForBuffers, type QueryError } from '#common';
import { findSetting, isOn, nothingRead, wholeNumber } from '#planner';
import type { Setting } from '#sql';
import {
  acceptedEncodings,
  compressBlocks,
  type Encoder,
  type Field,
  isParcelFormat,
  joined,
  readParcels,
  sizeOf,
  writeBlock,
} from '#wire';
import { consume, stallMsMax } from '../doors.ts';
import type { Answer } from '../server.ts';
import { errorText, statusOf } from './errors.ts';
import { Head, type Work } from './head.ts';
import { isSet, numberIn, type Parameters } from './parameters.ts';

type Pieces = readonly Uint8Array[];

/** The status is sent once this much is ready, so an early error still gets its own. */
const heldBytes = { usual: 1 << 20, max: 256 << 20 };
/** Later bytes are compressed and written this many at a time. */
const batchBytes = 1 << 20;
/** A client in Node drops what it has not yet decompressed once the connection closes. These push an error through. */
const trailingFillers = 200_000;
const plainText = 'text/plain; charset=UTF-8';

async function* atRevision(parcels: Bytes, revision: number): Bytes {
  let fields: readonly Field[] = [];
  for await (const parcel of readParcels(parcels)) {
    if (parcel.kind === 'header') fields = parcel.fields;
    else if (parcel.kind === 'rows') yield* writeBlock(fields, parcel, revision);
  }
}

export class Response {
  readonly head: Head;
  readonly #response: ServerResponse;
  readonly #parameters: Parameters;
  #encodings: ReturnType<typeof acceptedEncodings> = [];
  #level = 0;
  #held: Uint8Array[] = [];
  /** Set once the status has gone. */
  #stream: { readonly tag: string; readonly encoder: Encoder | undefined } | undefined;
  /** One batch is compressed and written while the next is gathered. */
  #sending: Promise<void> = Promise.resolve();
  #giveRoomBack: (() => void) | undefined;

  constructor(response: ServerResponse, parameters: Parameters) {
    this.#response = response;
    this.#parameters = parameters;
    this.head = new Head(response, parameters);
  }

  async send(answer: Answer, signal: AbortSignal): Promise<void> {
    const { head } = this;
    head.set('X-Cubehouse-Version', answer.version);
    if (answer.kind === 'done') {
      head.set('Content-Type', plainText);
      return this.#end({ written: answer.written, ...nothingRead });
    }
    const { result, format, settings } = answer;
    const isParcels = isParcelFormat(format.name);
    if ('statistics' in result && !isParcels) {
      this.#describe(answer);
      this.#held.push(result.body);
      return this.#end(result.statistics);
    }
    const statistics = await consume(result, (body) => {
      this.#describe(answer);
      const revision = numberIn(this.#parameters, 'client_protocol_version') ?? 0;
      const bytesMax = 'statistics' in result ? Number.POSITIVE_INFINITY : this.#heldBytesMax(settings);
      return this.#relay(isParcels ? atRevision(body, revision) : body, bytesMax, signal);
    }).finally(() => this.#giveRoomBack?.());
    await this.#end(statistics);
  }

  async fail(error: QueryError, version: string): Promise<void> {
    const response = this.#response;
    const text = errorText(error, version);
    if (!this.#stream) {
      const status = statusOf(error);
      // Java's client expects no blocks with a 403.
      const body = joined(status === 403 ? [Buffer.from(text)] : await this.#inBlocks([Buffer.from(text)]));
      this.head.set('Content-Type', plainText);
      this.head.set('X-ClickHouse-Exception-Code', error.code);
      return this.head.end(status, body);
    }
    const { tag, encoder } = this.#stream;
    const trailer = `\r\n__exception__\r\n${tag}\r\n${text}${Buffer.byteLength(text)} ${tag}\r\n__exception__\r\n`;
    response.setTimeout(stallMsMax, () => response.destroy());
    await this.#sending.catch(() => undefined);
    for (const piece of await this.#encoded(this.#held.splice(0), 'add')) response.write(piece);
    response.write(joined(await this.#encoded([Buffer.from(trailer)], 'add')));
    const filler = encoder?.filler ? Buffer.alloc(trailingFillers * encoder.filler.length, encoder.filler) : '';
    // Closing without the last chunk tells even a client that knows nothing of the trailer.
    response.write(filler, () => response.socket?.end());
  }

  #describe({ result, format, settings }: Answer & { kind: 'rows' }): void {
    const { head } = this;
    const timeZone = findSetting(settings, 'session_timezone');
    if (timeZone && /^[\w/+-]+$/.test(timeZone)) head.set('X-ClickHouse-Timezone', timeZone);
    head.set('Content-Type', format.contentType);
    head.set('X-ClickHouse-Format', isParcelFormat(format.name) ? 'Native' : format.name);
    head.set('X-Cubehouse-Route', result.route);
    this.#chooseEncodings(settings);
  }

  #chooseEncodings(settings: readonly Setting[]): void {
    const accepted = this.#response.req.headers['accept-encoding'];
    if (!accepted || !isOn(settings, 'enable_http_compression', true)) return;
    this.#encodings = acceptedEncodings(String(accepted));
    this.#level = Math.min(Math.max(wholeNumber(settings, 'http_zlib_compression_level') ?? 3, 1), 19);
  }

  #heldBytesMax(settings: readonly Setting[]): number {
    const parameters = this.#parameters;
    if (isSet(parameters, 'wait_end_of_query') || isOn(settings, 'http_wait_end_of_query', false)) return heldBytes.max;
    const asked = numberIn(parameters, 'buffer_size') ?? wholeNumber(settings, 'http_response_buffer_size') ?? 0;
    return Math.min(Math.max(asked, heldBytes.usual), heldBytes.max);
  }

  async #relay(body: Bytes, heldBytesMax: number, signal: AbortSignal): Promise<void> {
    let room = heldBytesMax;
    for await (const chunk of body) {
      this.#held.push(chunk);
      room -= chunk.length;
      if (room >= 0) continue;
      this.#stream ??= this.#startStream();
      await this.#sending;
      this.#sending = this.#write(this.#held.splice(0), signal);
      // Its failure is seen when it is awaited.
      this.#sending.catch(() => undefined);
      room = batchBytes;
    }
  }

  #startStream() {
    this.#giveRoomBack = makeRoomForBuffers();
    const tag = randomBytes(8).toString('hex');
    const encoding = this.#encodings.find(({ encoder }) => encoder);
    this.head.set('X-ClickHouse-Exception-Tag', tag);
    if (encoding) this.head.set('Content-Encoding', encoding.name);
    this.head.send(200);
    return { tag, encoder: encoding?.encoder?.(this.#level) };
  }

  async #write(pieces: Pieces, signal: AbortSignal): Promise<void> {
    const response = this.#response;
    for (const piece of await this.#encoded(pieces, 'add')) response.write(piece);
    if (!response.writableNeedDrain) return;
    const timer = setTimeout(() => response.destroy(), stallMsMax);
    await once(response, 'drain', { signal }).finally(() => clearTimeout(timer));
  }

  #inBlocks(pieces: Pieces): Pieces | Promise<Pieces> {
    return isSet(this.#parameters, 'compress') ? compressBlocks(pieces, { method: 'lz4' }) : pieces;
  }

  async #encoded(pieces: Pieces, step: 'add' | 'end'): Promise<Pieces> {
    const blocks = await this.#inBlocks(pieces);
    return this.#stream?.encoder?.[step](blocks) ?? blocks;
  }

  async #end(work: Work): Promise<void> {
    if (this.#stream) {
      await this.#sending;
      return void this.#response.end(joined(await this.#encoded(this.#held.splice(0), 'end')));
    }
    let body = await this.#inBlocks(this.#held.splice(0));
    const [encoding] = this.#encodings;
    if (encoding && sizeOf(body) > 0) {
      body = await encoding.encodeWhole(body, this.#level);
      this.head.set('Content-Encoding', encoding.name);
    }
    this.head.end(200, joined(body), work);
  }
}
