/** The data of an INSERT whose rows come in blocks. */
import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import type { TableSchema } from '#catalog';
import { QueryError, unlessAborted } from '#common';
import { isOn } from '#planner';
import type { Setting } from '#sql';
import { type Field, holdsStates, noRows, revisions, tableColumnsPacket, withoutLowCardinality } from '#wire';
import type { InsertData } from '../insert-data.ts';
import type { Outbox } from './outbox.ts';
import { describeColumns } from './table-columns.ts';

const bufferedBytesMax = 1 << 20;

export class IncomingRows implements InsertData {
  readonly #outbox: Outbox;
  readonly #settings: readonly Setting[];
  readonly #stream = new PassThrough({ highWaterMark: bufferedBytesMax }).on('error', () => undefined);
  #state: 'unannounced' | 'coming' | 'ended' = 'unannounced';
  #onEnd: (() => void) | undefined;

  constructor(outbox: Outbox, settings: readonly Setting[]) {
    this.#outbox = outbox;
    this.#settings = settings;
  }

  /** Rows keep coming after a failure, which a client may not notice until it has sent them all. */
  get state() {
    return this.#state;
  }

  announce(columns: readonly Field[], schema?: TableSchema): void {
    const [outbox, settings] = [this.#outbox, this.#settings];
    const states = columns.find(({ type }) => holdsStates(type));
    if (states) {
      const message = `Values of ${states.type} cannot be inserted in TCP blocks. Use HTTP or INSERT ... SELECT`;
      throw new QueryError('NOT_IMPLEMENTED', message);
    }
    outbox.chooseCodec(settings);
    const fields = isOn(settings, 'low_cardinality_allow_in_native_format', true)
      ? columns
      : columns.map(({ name, type }) => ({ name, type: withoutLowCardinality(type) }));
    const wantsDefaults =
      outbox.revision >= revisions.columnDefaults && isOn(settings, 'input_format_defaults_for_omitted_fields', true);
    const description = schema && wantsDefaults && describeColumns(schema);
    if (description) outbox.write([tableColumnsPacket(description)]);
    outbox.block('rows', fields, noRows);
    this.#state = 'coming';
  }

  [Symbol.asyncIterator](): AsyncIterator<Uint8Array> {
    if (this.#state !== 'unannounced') return this.#stream.iterator({ destroyOnReturn: false });
    throw new QueryError('NOT_IMPLEMENTED', 'This INSERT cannot take its rows in TCP blocks. Use HTTP');
  }

  /** Waits while the statement is behind. */
  async write(pieces: readonly Uint8Array[]): Promise<void> {
    const stream = this.#stream;
    if (!stream.writable) return;
    for (const piece of pieces) stream.write(piece);
    if (stream.writableNeedDrain) await once(stream, 'drain').catch(() => undefined);
  }

  end(): void {
    if (this.#stream.writable) this.#stream.end();
    this.#state = 'ended';
    this.#onEnd?.();
  }

  /** Drops the rows that have not been read, and those still to come. */
  discard(): void {
    this.#stream.destroy(new QueryError('QUERY_WAS_CANCELLED', 'The INSERT is over'));
  }

  /** A repeat of an earlier insert succeeds without reading its rows, and its client sends them all the same. */
  async skipRest(signal: AbortSignal): Promise<void> {
    this.discard();
    if (this.#state !== 'coming') return;
    const ended = new Promise<void>((resolve) => {
      this.#onEnd = resolve;
    });
    await unlessAborted(ended, signal);
  }
}
