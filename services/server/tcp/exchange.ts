/** One statement on a TCP connection, from its Query packet to the packet that ends its answer. */
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { PassThrough } from 'node:stream';
import type { TableSchema } from '#catalog';
import { asQueryError, type Bytes, Progress, QueryError, unlessAborted, withProgress } from '#common';
import { findSetting, isOn, wholeNumber } from '#planner';
import { type Setting, toByteString } from '#sql';
import {
  type BlockCodec,
  blockPacket,
  endPacket,
  eventsPacket,
  exceptionPacket,
  type Field,
  holdsStates,
  isParcelFormat,
  noRows,
  type Profile,
  profilePacket,
  type QueryPacket,
  type Reader,
  readName,
  readParcels,
  revisions,
  sizeOf,
  tableColumnsPacket,
  withoutLowCardinality,
} from '#wire';
import { consume, messageOf, nothingRead } from '../doors.ts';
import type { ExternalTable } from '../external-tables.ts';
import type { InsertData } from '../insert-data.ts';
import type { Answer, Server } from '../server.ts';
import { readClientBlock } from './client-blocks.ts';
import { ProgressPackets } from './progress.ts';
import { requestOf, type Sender } from './request.ts';
import { describeColumns } from './table-columns.ts';

export interface Peer extends Sender {
  readonly socket: Socket;
}

const cancelled = new QueryError('QUERY_WAS_CANCELLED', 'The client cancelled the query');
const progressMs = 250;
const bufferedBytesMax = 1 << 20;

export const failurePacket = (error: QueryError) => exceptionPacket(error.code, toByteString(messageOf(error)));

function codecOf(settings: readonly Setting[]): BlockCodec {
  const method = findSetting(settings, 'network_compression_method')?.toLowerCase() ?? 'lz4';
  if (method === 'zstd')
    return { method, level: Math.min(wholeNumber(settings, 'network_zstd_compression_level') ?? 1, 19) };
  if (method === 'lz4' || method === 'lz4hc' || method === 'none')
    return { method: method === 'none' ? method : 'lz4' };
  throw new QueryError('BAD_ARGUMENTS', 'Setting network_compression_method takes LZ4, LZ4HC, ZSTD or NONE');
}

export class Exchange {
  /** Never rejects. */
  readonly ended: Promise<void>;
  readonly #peer: Peer;
  readonly #query: QueryPacket;
  readonly #controller = new AbortController();
  readonly #progress = new Progress();
  readonly #progressPackets: ProgressPackets;
  /** An INSERT's rows, from when the client is told to send them. */
  #rows: PassThrough | undefined;
  #rowsEnded: (() => void) | undefined;
  #isRunning = true;
  /** Blocks are compressed while the next are read, and go out in order. */
  #sending: Promise<void> = Promise.resolve();

  constructor(server: Server, peer: Peer, query: QueryPacket, external: readonly ExternalTable[]) {
    this.#peer = peer;
    this.#query = query;
    this.#progressPackets = new ProgressPackets(peer.revision);
    this.ended = this.#run(server, external);
  }

  get isRunning(): boolean {
    return this.#isRunning;
  }

  /** Also after a failure, which a client may not notice until it has sent them all. */
  get awaitsRows(): boolean {
    return this.#rowsEnded !== undefined;
  }

  cancel(): void {
    this.abort(cancelled);
  }

  abort(reason: QueryError): void {
    this.#controller.abort(reason);
  }

  /** Reads one Data packet. */
  async receiveRows(reader: Reader): Promise<void> {
    const { socket, revision } = this.#peer;
    const rows = this.#rows;
    await reader.read(readName(reader, "a table's name"));
    const hasColumns = await readClientBlock(reader, revision, this.#query.isCompressed, {
      async write(pieces) {
        if (!rows?.writable) return;
        for (const piece of pieces) rows.write(piece);
        if (rows.writableNeedDrain) await once(rows, 'drain').catch(() => undefined);
      },
    });
    if (this.#isRunning && revision >= revisions.eventsInInsert) this.#write([eventsPacket(revision)]);
    if (socket.writableLength > 16 * bufferedBytesMax) socket.destroy();
    if (hasColumns) return;
    if (rows?.writable) rows.end();
    this.#rowsEnded?.();
    this.#rowsEnded = undefined;
  }

  async #run(server: Server, external: readonly ExternalTable[]): Promise<void> {
    const { socket, revision } = this.#peer;
    const signal = withProgress(this.#controller.signal, this.#progress);
    let timer: NodeJS.Timeout | undefined;
    let isQuery = false;
    let last: Uint8Array[];
    try {
      const { sendsBlocks, ...request } = this.#readRequest(server, external);
      const blocks = sendsBlocks ? this.#blocks(request.settings) : undefined;
      // While it sends blocks a client expects no progress, and an old one expects none after them.
      const reportsProgress = !sendsBlocks || revision >= revisions.writtenInProgress;
      isQuery = request.statement.kind === 'query';
      timer = setInterval(() => {
        const isQuiet = !reportsProgress || socket.writableNeedDrain || (sendsBlocks && !this.#rows?.writableEnded);
        if (!isQuiet) this.#write([this.#progressPackets.upTo(this.#progress.total)]);
      }, progressMs);
      last = [];
      const deliver = async (answer: Answer, running: AbortSignal) => {
        last = await this.#deliver(answer, running);
      };
      await server.execute({ ...request, data: blocks?.data ?? request.data, signal }, deliver);
      // A repeat of an earlier insert succeeds without reading its rows.
      this.#rows?.resume();
      await unlessAborted(blocks?.ended ?? Promise.resolve(), this.awaitsRows ? signal : undefined);
      last = reportsProgress ? [...last, endPacket] : [endPacket];
    } catch (error) {
      // As in ClickHouse. A cancelled write says that it failed.
      last = [error === cancelled && isQuery ? endPacket : failurePacket(asQueryError(error))];
    }
    clearInterval(timer);
    this.#rows?.destroy(cancelled);
    await this.#sending.catch(() => undefined);
    this.#isRunning = false;
    this.#write(last);
  }

  #readRequest(server: Server, external: readonly ExternalTable[]) {
    try {
      return requestOf(server, this.#query, external, this.#peer);
    } catch (error) {
      server.refuse(this.#peer.session, asQueryError(error));
      throw error;
    }
  }

  #blocks(settings: readonly Setting[]): { data: InsertData; ended: Promise<void> } {
    const rows = new PassThrough({ highWaterMark: bufferedBytesMax }).on('error', () => undefined);
    let rowsEnded: () => void;
    const ended = new Promise<void>((resolve) => {
      rowsEnded = resolve;
    });
    const announce = (columns: readonly Field[], schema?: TableSchema) => {
      const state = columns.find(({ type }) => holdsStates(type));
      if (state) {
        throw new QueryError(
          'NOT_IMPLEMENTED',
          `Values of ${state.type} cannot be inserted in TCP blocks. Use HTTP or INSERT ... SELECT`,
        );
      }
      const keepsDictionaries = isOn(settings, 'low_cardinality_allow_in_native_format', true);
      const fields = columns.map(({ name, type }) => ({
        name,
        type: keepsDictionaries ? type : withoutLowCardinality(type),
      }));
      const wantsDefaults =
        this.#peer.revision >= revisions.columnDefaults &&
        isOn(settings, 'input_format_defaults_for_omitted_fields', true);
      const description = schema && wantsDefaults && describeColumns(schema);
      if (description) this.#write([tableColumnsPacket(description)]);
      this.#send(blockPacket('rows', fields, noRows, this.#peer.revision, this.#codec(settings)));
      [this.#rows, this.#rowsEnded] = [rows, rowsEnded];
    };
    const read = () => {
      if (this.#rows) return rows.iterator({ destroyOnReturn: false });
      throw new QueryError('NOT_IMPLEMENTED', 'This INSERT cannot take its rows in TCP blocks. Use HTTP');
    };
    return { data: { announce, [Symbol.asyncIterator]: read }, ended };
  }

  /** Returns the packets that come right before the end. */
  async #deliver(answer: Answer, signal: AbortSignal): Promise<Uint8Array[]> {
    if (answer.kind === 'done') return [this.#progressPackets.atEnd(nothingRead, answer.written)];
    const profile: Profile = { rows: 0, blocks: 0, bytes: 0 };
    const statistics = await consume(answer.result, async (body) => {
      if (isParcelFormat(answer.format.name)) return this.#relay(body, this.#codec(answer.settings), profile, signal);
      for await (const _ of body);
    });
    return [profilePacket(profile), this.#progressPackets.atEnd(statistics)];
  }

  async #relay(parcels: Bytes, codec: BlockCodec | undefined, profile: Profile, signal: AbortSignal): Promise<void> {
    const { socket, revision } = this.#peer;
    let fields: readonly Field[] = [];
    for await (const parcel of readParcels(parcels)) {
      if (parcel.kind === 'beforeLimit') profile.rowsBeforeLimit = parcel.rows;
      else if (parcel.kind === 'header') {
        fields = parcel.fields;
        this.#send(blockPacket('rows', fields, noRows, revision, codec));
      } else {
        const before = this.#sending;
        this.#send(blockPacket(parcel.kind, fields, parcel, revision, codec));
        await before;
        if (socket.writableLength > bufferedBytesMax) await once(socket, 'drain', { signal });
        if (parcel.kind !== 'rows') continue;
        profile.rows += parcel.rows;
        profile.blocks++;
        profile.bytes += sizeOf(parcel.columns.flat());
      }
    }
    this.#send(blockPacket('rows', [], noRows, revision, codec));
    await this.#sending;
  }

  #codec(settings: readonly Setting[]): BlockCodec | undefined {
    return this.#query.isCompressed ? codecOf(settings) : undefined;
  }

  #send(packet: Promise<Uint8Array[]>): void {
    this.#sending = Promise.all([packet, this.#sending]).then(([pieces]) => this.#write(pieces));
    this.#sending.catch((error) => this.abort(asQueryError(error)));
  }

  /** A whole packet at once, so that no other gets into it. All that one turn writes goes out together. */
  #write(pieces: readonly Uint8Array[]): void {
    const { socket } = this.#peer;
    if (!socket.writable) return;
    socket.cork();
    for (const piece of pieces) socket.write(piece);
    process.nextTick(() => socket.uncork());
  }
}
