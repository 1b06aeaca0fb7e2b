/** One client's connection, which is also its session. Packets are read all the time, so a cancel is seen at once. */
import { randomUUID } from 'node:crypto';
import type { Socket } from 'node:net';
import { asQueryError, QueryError } from '#common';
import type { Vocabulary } from '#kernel';
import { quoteIdentifier } from '#sql';
import {
  clientPackets,
  helloPacket,
  ownRevision,
  pongPacket,
  Reader,
  readHello,
  readName,
  readQuery,
  revisions,
} from '#wire';
import { clientGone, displayName, stallMsMax } from '../doors.ts';
import { authenticate } from '../login.ts';
import type { Server } from '../server.ts';
import { readExternalTables } from './client-blocks.ts';
import { Exchange, failurePacket, type Peer } from './exchange.ts';
import { requestOf } from './request.ts';

export interface Host {
  readonly server: Server;
  readonly vocabulary: Vocabulary;
  readonly adminPassword: string;
}

const helloMsMax = 10_000;
const idleMsMax = 3_600_000;
/** How long a client that is still sending gets to read why it was cut off. */
const farewellMs = 5000;
const transactionIdleSecondsMax = 60;
const notHttp =
  "HTTP/1.0 400 Bad Request\r\n\r\nThis port is for ClickHouse's TCP protocol. Send HTTP to the port given by --port.\r\n";

export class Connection {
  readonly #socket: Socket;
  readonly #host: Host;
  readonly #chunks: AsyncIterableIterator<Uint8Array>;
  readonly #reader: Reader;
  readonly #session = { id: `tcp-${randomUUID()}`, timeoutSeconds: transactionIdleSecondsMax, isPrivate: true };
  #exchange: Exchange | undefined;
  #isClosing = false;

  constructor(socket: Socket, host: Host) {
    this.#socket = socket;
    this.#host = host;
    this.#chunks = socket.iterator({ destroyOnReturn: false });
    this.#reader = new Reader(this.#chunks);
    socket.on('error', () => undefined).on('timeout', () => socket.destroy());
    socket.on('close', () => this.#exchange?.abort(clientGone));
  }

  /** Resolves when the connection and its session are over. */
  async serve(): Promise<void> {
    const socket = this.#socket;
    const deadline = setTimeout(() => socket.destroy(), helloMsMax);
    let failure: QueryError | undefined;
    try {
      const peer = await this.#greet().finally(() => clearTimeout(deadline));
      socket.setTimeout(idleMsMax);
      while (peer && (await this.#reader.hasMore())) await this.#receive(peer);
    } catch (error) {
      if (socket.writable) failure = asQueryError(error);
    }
    // A statement that is under way tells the client of the failure itself.
    const isTold = this.#exchange?.isRunning;
    this.#exchange?.abort(failure ?? clientGone);
    await this.#exchange?.ended;
    if (failure && !isTold) socket.write(failurePacket(failure));
    this.#host.server.closeSession(this.#session.id);
    await this.#chunks.return?.();
    socket.end().resume();
    setTimeout(() => socket.destroy(), farewellMs).unref();
  }

  /** A running statement gets `drainMs` to finish. */
  async close(drainMs: number): Promise<void> {
    this.#isClosing = true;
    const deadline = setTimeout(() => this.#socket.destroy(), drainMs);
    await this.#exchange?.ended;
    await new Promise((resolve) => this.#socket.end(() => resolve(undefined)).once('close', resolve));
    clearTimeout(deadline);
    this.#socket.destroy();
  }

  async #greet(): Promise<Peer | undefined> {
    const [socket, reader, { server, adminPassword }] = [this.#socket, this.#reader, this.#host];
    if (!(await reader.hasMore())) return undefined;
    const kind = await reader.read(reader.byte());
    if ('GP'.includes(String.fromCharCode(kind))) return void socket.write(notHttp);
    if (kind !== clientPackets.hello)
      throw new QueryError('UNEXPECTED_PACKET_FROM_CLIENT', 'A connection must start with a Hello packet');
    const hello = await reader.read(readHello(reader));
    const revision = Math.min(hello.revision, ownRevision);
    if (revision < revisions.clientInfo) {
      throw new QueryError(
        'NOT_IMPLEMENTED',
        `The client's protocol revision is ${revision}, and the oldest supported is ${revisions.clientInfo}`,
      );
    }
    authenticate(hello, adminPassword);
    const peer = { socket, revision, session: this.#session, client: socket.remoteAddress ?? '' };
    if (hello.database !== '' && hello.database !== 'default') await this.#use(hello.database, peer);
    socket.write(helloPacket(revision, server.version, displayName));
    const quotaKey = revision >= revisions.addendum ? await reader.read(readName(reader, 'the quota key')) : '';
    return { ...peer, client: quotaKey || peer.client };
  }

  #use(database: string, peer: Peer): Promise<void> {
    const text = Buffer.from(`USE ${quoteIdentifier(database)}`);
    const request = requestOf(
      this.#host.server,
      { id: '', text, quotaKey: '', settings: [], parameters: [], isComplete: true },
      [],
      peer,
    );
    return this.#host.server.execute({ ...request, signal: new AbortController().signal }, async () => undefined);
  }

  async #receive(peer: Peer): Promise<void> {
    const [socket, reader, exchange] = [this.#socket, this.#reader, this.#exchange];
    const kind = await reader.read(reader.varint());
    if (kind === clientPackets.keepAlive) return;
    if (kind === clientPackets.cancel) return exchange?.cancel();
    if (kind === clientPackets.data && exchange?.awaitsRows) return exchange.receiveRows(reader);
    if (kind !== clientPackets.query && kind !== clientPackets.ping) {
      const name =
        kind === clientPackets.hello || kind === clientPackets.data
          ? 'UNEXPECTED_PACKET_FROM_CLIENT'
          : 'UNKNOWN_PACKET_FROM_CLIENT';
      throw new QueryError(name, `The client sent a packet of kind ${kind}, which has no place here`);
    }
    if (exchange?.isRunning && exchange.awaitsRows) {
      throw new QueryError('UNEXPECTED_PACKET_FROM_CLIENT', "The client did not finish its INSERT's data");
    }
    await exchange?.ended;
    if (kind === clientPackets.ping) {
      // A client that never reads must not fill our memory.
      return new Promise((resolve) => socket.write(pongPacket, () => resolve()));
    }

    socket.setTimeout(stallMsMax);
    const { server, vocabulary } = this.#host;
    const query = await reader.read(readQuery(reader, peer.revision, (name) => vocabulary.settings.get(name)?.type));
    const external = await readExternalTables(reader, peer.revision, query.isCompressed);
    if (this.#isClosing) throw new QueryError('ABORTED', 'The server is shutting down');
    this.#exchange = new Exchange(server, peer, query, external);
    void this.#exchange.ended.then(() => socket.setTimeout(idleMsMax));
  }
}
