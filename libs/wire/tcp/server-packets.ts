/** What a server sends in ClickHouse's TCP protocol. */
import { type BlockCodec, compressBlocks } from '../compression/blocks.ts';
import { bytesOf, int32, sized, varint } from '../fields.ts';
import { type Block, type Field, noRows, writeBlock } from '../native/blocks.ts';
import { revisions } from '../revisions.ts';

const kinds = {
  hello: 0,
  rows: 1,
  exception: 2,
  progress: 3,
  pong: 4,
  end: 5,
  profile: 6,
  totals: 7,
  extremes: 8,
  tableColumns: 11,
  events: 14,
};

const packet = (kind: keyof typeof kinds, ...fields: string[]) => bytesOf(varint(kinds[kind]) + fields.join(''));
const since = (revision: number, first: number, field: string) => (revision >= first ? field : '');

export const pongPacket = packet('pong');
export const endPacket = packet('end');

export function helloPacket(revision: number, version: string, displayName: string): Buffer {
  const [major = 0, minor = 0, patch = 0] = version.split('.').map(Number);
  return packet(
    'hello',
    sized('ClickHouse'),
    ...[major, minor, revision].map(varint),
    since(revision, revisions.serverTimeZone, sized('UTC')),
    since(revision, revisions.displayName, sized(displayName)),
    since(revision, revisions.versionPatch, varint(patch)),
  );
}

/** `message` is a byte string. */
export function exceptionPacket(code: number, message: string): Buffer {
  return packet(
    'exception',
    int32(code),
    sized('DB::Exception'),
    sized(`DB::Exception: ${message}`),
    sized(''),
    '\x00',
  );
}

/** Each is what was added since the last packet. */
export interface ProgressStep {
  readonly rows: number;
  readonly bytes: number;
  readonly rowsToRead: number;
  readonly rowsWritten: number;
  readonly bytesWritten: number;
  readonly elapsedNs: number;
}

export function progressPacket(revision: number, step: ProgressStep): Buffer {
  return packet(
    'progress',
    ...[step.rows, step.bytes, step.rowsToRead].map(varint),
    since(revision, revisions.writtenInProgress, varint(step.rowsWritten) + varint(step.bytesWritten)),
    since(revision, revisions.elapsedInProgress, varint(step.elapsedNs)),
  );
}

/** The size of a result. */
export interface Profile {
  rows: number;
  blocks: number;
  bytes: number;
  rowsBeforeLimit?: number;
}

export function profilePacket({ rows, blocks, bytes, rowsBeforeLimit }: Profile): Buffer {
  const hasLimit = Number(rowsBeforeLimit !== undefined);
  return packet('profile', ...[rows, blocks, bytes, hasLimit, rowsBeforeLimit ?? 0, 1].map(varint));
}

export const tableColumnsPacket = (description: string) => packet('tableColumns', sized(''), sized(description));

export async function blockPacket(
  kind: 'rows' | 'totals' | 'extremes',
  fields: readonly Field[],
  block: Block,
  revision: number,
  codec: BlockCodec | undefined,
): Promise<Uint8Array[]> {
  const pieces = writeBlock(fields, block, revision);
  return [packet(kind, sized('')), ...(codec ? await compressBlocks(pieces, codec) : pieces)];
}

const eventFields = Object.entries({
  host_name: 'String',
  current_time: 'DateTime',
  thread_id: 'UInt64',
  type: "Enum8('increment' = 1, 'gauge' = 2)",
  name: 'String',
  value: 'Int64',
}).map(([name, type]) => ({ name, type }));

/** Holds no events. A client may wait for one after each block that it inserts. */
export function eventsPacket(revision: number): Buffer {
  return Buffer.concat([packet('events', sized('')), ...writeBlock(eventFields, noRows, revision)]);
}
