/** One statement on a TCP connection, from its Query packet to the packet that ends its answer. */

import type { Socket } from 'node:net';
import { asQueryError, type Bytes, Progress, QueryError } from '#common';
import { nothingRead } from '#planner';
import { toByteString } from '#sql';
import {
  endPacket,
  eventsPacket,
  exceptionPacket,
  type Field,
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
} from '#wire';
import { consume, messageOf } from '../doors.ts';
import type { ExternalTable } from '../external-tables.ts';
import type { Answer, Server } from '../server.ts';
import { readClientBlock } from './client-blocks.ts';
import { IncomingRows } from './incoming-rows.ts';
import { Outbox } from './outbox.ts';
import { ProgressPackets } from './progress.ts';
import { requestOf, type Sender } from './request.ts';

export interface Peer extends Sender {
  readonly socket: Socket;
}

const cancelled = new QueryError('QUERY_WAS_CANCELLED', 'The client cancelled the query');
const progressMs = 250;

export const failurePacket = (error: QueryError) => exceptionPacket(error.code, toByteString(messageOf(error)));

export class Exchange {
  /** Never rejects. */
  readonly ended: Promise<void>;
  readonly #peer: Peer;
  readonly #query: QueryPacket;
  readonly #outbox: Outbox;
  readonly #controller = new AbortController();
  readonly #progress = new Progress();
  readonly #progressPackets: ProgressPackets;
  #rows: IncomingRows | undefined;
  #isRunning = true;

  constructor(server: Server, peer: Peer, query: QueryPacket, external: readonly ExternalTable[]) {
    this.#peer = peer;
    this.#query = query;
    this.#outbox = new Outbox(peer.socket, peer.revision, query.isCompressed);
    this.#progressPackets = new ProgressPackets(peer.revision);
    this.ended = this.#run(server, external);
  }

  get isRunning(): boolean {
    return this.#isRunning;
  }

  get awaitsRows(): boolean {
    return this.#rows?.state === 'coming';
  }

  cancel(): void {
    this.abort(cancelled);
  }

  abort(reason: QueryError): void {
    this.#controller.abort(reason);
  }

  /** Reads one Data packet. */
  async receiveRows(reader: Reader): Promise<void> {
    const { revision } = this.#peer;
    await reader.read(readName(reader, "a table's name"));
    const write = (pieces: Uint8Array[]) => this.#rows?.write(pieces);
    const hasColumns = await readClientBlock(reader, revision, this.#query.isCompressed, { write });
    // A client that has left this many unread is not waiting for them.
    const sendsEvents = this.#isRunning && revision >= revisions.eventsInInsert && !this.#outbox.isFull;
    if (sendsEvents) this.#outbox.write([eventsPacket(revision)]);
    if (!hasColumns) this.#rows?.end();
  }

  async #run(server: Server, external: readonly ExternalTable[]): Promise<void> {
    const timer = setInterval(() => this.#reportProgress(), progressMs);
    const last = await this.#execute(server, external).then(
      (packets) => [...packets, endPacket],
      (error) => [failurePacket(asQueryError(error))],
    );
    clearInterval(timer);
    this.#rows?.discard();
    await this.#outbox.sent.catch(() => undefined);
    this.#isRunning = false;
    this.#outbox.write(last);
  }

  /** Returns the packets that come right before the end. */
  async #execute(server: Server, external: readonly ExternalTable[]): Promise<Uint8Array[]> {
    const { signal } = this.#controller;
    const { sendsBlocks, ...request } = this.#readRequest(server, external);
    if (sendsBlocks) this.#rows = new IncomingRows(this.#outbox, request.settings);
    let last: Uint8Array[] = [];
    try {
      const data = this.#rows ?? request.data;
      await server.execute({ signal, progress: this.#progress, ...request, data }, async (answer, running) => {
        last = await this.#deliver(answer, running);
      });
    } catch (error) {
      // A cancelled query just ends, as in ClickHouse. A cancelled write says that it failed.
      if (error !== cancelled || request.statement.kind !== 'query') throw error;
    }
    await this.#rows?.skipRest(signal);
    return this.#expectsProgress() ? last : [];
  }

  #readRequest(server: Server, external: readonly ExternalTable[]) {
    try {
      return requestOf(server, this.#query, external, this.#peer);
    } catch (error) {
      server.refuse(this.#peer.session, asQueryError(error));
      throw error;
    }
  }

  /** A client expects none until it has sent its blocks, and an old one not even then. */
  #expectsProgress(): boolean {
    return !this.#rows || (this.#rows.state === 'ended' && this.#peer.revision >= revisions.writtenInProgress);
  }

  #reportProgress(): void {
    if (!this.#expectsProgress() || this.#peer.socket.writableNeedDrain) return;
    this.#outbox.write([this.#progressPackets.upTo(this.#progress.total)]);
  }

  async #deliver(answer: Answer, signal: AbortSignal): Promise<Uint8Array[]> {
    if (answer.kind === 'done') return [this.#progressPackets.atEnd(nothingRead, answer.written)];
    const profile: Profile = { rows: 0, blocks: 0, bytes: 0 };
    const statistics = await consume(answer.result, async (body) => {
      this.#outbox.chooseCodec(answer.settings);
      if (isParcelFormat(answer.format.name)) return this.#relay(body, profile, signal);
      for await (const _ of body);
    });
    return [profilePacket(profile), this.#progressPackets.atEnd(statistics)];
  }

  async #relay(parcels: Bytes, profile: Profile, signal: AbortSignal): Promise<void> {
    const outbox = this.#outbox;
    let fields: readonly Field[] = [];
    for await (const parcel of readParcels(parcels)) {
      if (parcel.kind === 'beforeLimit') profile.rowsBeforeLimit = parcel.rows;
      else if (parcel.kind === 'header') {
        fields = parcel.fields;
        outbox.block('rows', fields, noRows);
      } else {
        const earlier = outbox.sent;
        outbox.block(parcel.kind, fields, parcel);
        await earlier;
        await outbox.room(signal);
        if (parcel.kind !== 'rows') continue;
        profile.rows += parcel.rows;
        profile.blocks++;
        profile.bytes += sizeOf(parcel.columns.flat());
      }
    }
    outbox.block('rows', [], noRows);
    await outbox.sent;
  }
}
