/** A client of the TCP protocol that sends what clickhouse-go does, at revision 54460. Its data is plain Native. */
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import {
  type BlockCodec,
  compressBlocks,
  copyBlock,
  decompressBlocks,
  type Field,
  noRows,
  Reader,
  readBlock,
  sized,
  varint,
  writeBlock,
} from '#wire';

export interface TcpOptions {
  readonly database?: string;
  readonly user?: string;
  readonly password?: string;
  readonly codec?: BlockCodec;
}

export interface QueryOptions {
  readonly id?: string;
  readonly settings?: Readonly<Record<string, string | number>>;
  readonly parameters?: Readonly<Record<string, string>>;
  readonly external?: Readonly<Record<string, Uint8Array>>;
  /** An INSERT's rows, sent once the server has named their columns. */
  readonly rows?: AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
  /** Takes the result's rows, which are then not kept. */
  onRows?(pieces: Uint8Array[]): unknown;
  onProgress?(reply: Reply): unknown;
}

export interface Reply {
  fields: Field[];
  readonly rows: Uint8Array[];
  readonly totals: Uint8Array[];
  readonly extremes: Uint8Array[];
  readonly progress: { rows: number; bytes: number; rowsToRead: number; rowsWritten: number };
  profile?: { rows: number; rowsBeforeLimit: number };
  tableColumns?: string;
}

const revision = 54460;
const text = (value: string) => sized(Buffer.from(value).toString('latin1'));
const quoted = (value: string) => `'${value.replace(/[\\']/g, '\\$&')}'`;
const list = (values: object, flags: number, write: (value: string) => string) =>
  `${Object.entries(values)
    .map(([name, value]) => text(name) + varint(flags) + text(write(String(value))))
    .join('')}\x00`;
const clientInfo = `\x01\x00\x00${sized('127.0.0.1:0')}${'\x00'.repeat(8)}\x01${sized('user')}${sized('host')}${sized('test')}\x02\x01${varint(revision)}${'\x00'.repeat(7)}`;

export class TcpClient {
  readonly socket: Socket;
  readonly #reader: Reader;
  readonly #codec: BlockCodec | undefined;

  /** `address` is HOST:PORT. */
  static async connect(address: string, options: TcpOptions = {}): Promise<TcpClient> {
    const { database = '', user = 'default', password = '', codec } = options;
    const { hostname, port } = new URL(`tcp://${address}`);
    const client = new TcpClient(connect({ host: hostname, port: Number(port), noDelay: true }), codec);
    client.send(`\x00${sized('test')}\x02\x01${varint(revision)}${[database, user, password].map(text).join('')}`);
    await client.#expect(0);
    await client.#string();
    await client.#varints(3);
    await client.#string();
    await client.#string();
    await client.#varints(1);
    client.send('\x00');
    return client;
  }

  private constructor(socket: Socket, codec: BlockCodec | undefined) {
    this.socket = socket;
    this.#reader = new Reader(socket);
    this.#codec = codec;
  }

  send(bytes: string): void {
    this.socket.write(bytes, 'latin1');
  }

  async ping(): Promise<void> {
    this.send('\x04');
    await this.#expect(4);
  }

  cancel(): void {
    this.send('\x03');
  }

  close(): void {
    this.socket.destroy();
  }

  async query(sql: string, options: QueryOptions = {}): Promise<Reply> {
    const { id = '', settings = {}, parameters = {}, external = {} } = options;
    const method = this.#codec?.method === 'zstd' ? { network_compression_method: 'ZSTD' } : {};
    this.socket.cork();
    this.send(`\x01${text(id)}${clientInfo}${list({ ...method, ...settings }, 1, String)}\x00\x02`);
    this.send(varint(this.#codec ? 1 : 0) + text(sql) + list(parameters, 2, quoted));
    for (const [name, native] of Object.entries(external)) await this.#sendBlocks(name, [native]);
    await this.#sendBlock('', writeBlock([], noRows, revision));
    this.socket.uncork();
    return this.receive(options);
  }

  async receive({ rows, onRows, onProgress }: QueryOptions = {}): Promise<Reply> {
    const progress = { rows: 0, bytes: 0, rowsToRead: 0, rowsWritten: 0 };
    const reply: Reply = { fields: [], rows: [], totals: [], extremes: [], progress };
    for (;;) {
      const kind = await this.#kind();
      if (kind === 5) return reply;
      if (kind === 1 && reply.fields.length === 0) {
        await this.#block(this.#codec, (field) => reply.fields.push(field));
        if (!rows) continue;
        await this.#sendBlocks('', rows);
        await this.#sendBlock('', writeBlock([], noRows, revision));
      } else if (kind === 1 && onRows) await onRows(await this.#block(this.#codec));
      else if (kind === 1 || kind === 7 || kind === 8) {
        reply[kind === 1 ? 'rows' : kind === 7 ? 'totals' : 'extremes'].push(...(await this.#block(this.#codec)));
      } else if (kind === 3) {
        const steps = await this.#varints(6);
        for (const [index, name] of (Object.keys(progress) as (keyof typeof progress)[]).entries()) {
          progress[name] += steps[index] ?? 0;
        }
        await onProgress?.(reply);
      } else if (kind === 6) {
        const [count = 0, , , , rowsBeforeLimit = 0] = await this.#varints(6);
        reply.profile = { rows: count, rowsBeforeLimit };
      } else if (kind === 11) reply.tableColumns = (await this.#string()) + (await this.#string());
      else if (kind === 14) await this.#block(undefined);
      else throw new Error(`The server sent a packet of kind ${kind}`);
    }
  }

  async #kind(): Promise<number> {
    const [kind = 0] = await this.#varints(1);
    if (kind !== 2) return kind;
    const code = await this.#reader.read(this.#reader.integer(4));
    const [, message] = [await this.#string(), await this.#string(), await this.#string(), await this.#varints(1)];
    throw new Error(`Code: ${code}. ${Buffer.from(message, 'latin1')}`);
  }

  async #expect(expected: number): Promise<void> {
    const kind = await this.#kind();
    if (kind !== expected) throw new Error(`The server sent a packet of kind ${kind}, and not ${expected}`);
  }

  #string(): Promise<string> {
    return this.#reader.read(this.#reader.string('a string', 1 << 24));
  }

  async #varints(count: number): Promise<number[]> {
    const values: number[] = [];
    while (values.length < count) values.push(await this.#reader.read(this.#reader.varint()));
    return values;
  }

  async #block(codec: BlockCodec | undefined, onField?: (field: Field) => void): Promise<Uint8Array[]> {
    await this.#string();
    const reader = codec ? new Reader(decompressBlocks(this.#reader)) : this.#reader;
    const pieces: Uint8Array[] = [];
    await reader.read(copyBlock(reader, revision, pieces, onField));
    return pieces;
  }

  async #sendBlocks(table: string, native: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<void> {
    const reader = new Reader(
      (async function* () {
        yield* native;
      })(),
    );
    while (await reader.hasMore()) {
      const block = await reader.read(readBlock(reader, () => true));
      if (block) await this.#sendBlock(table, writeBlock(block.fields, block, revision));
    }
  }

  async #sendBlock(table: string, pieces: Uint8Array[]): Promise<void> {
    const { socket } = this;
    const body = this.#codec ? await compressBlocks(pieces, this.#codec) : pieces;
    this.send(`\x02${text(table)}`);
    for (const piece of body) socket.write(piece);
    if (socket.writableNeedDrain && socket.writableCorked === 0) await once(socket, 'drain');
  }
}
