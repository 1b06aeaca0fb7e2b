/** What a client sends in ClickHouse's TCP protocol. Each packet starts with its kind, which the caller has read. */
import { QueryError } from '#common';
import { type Parse, type Reader, within } from '../reader.ts';
import { revisions } from '../revisions.ts';

export const clientPackets = { hello: 0, query: 1, data: 2, cancel: 3, ping: 4, keepAlive: 6 } as const;

export interface Hello {
  readonly revision: number;
  readonly database: string;
  readonly user: string;
  readonly password: string;
}

export interface NamedValue {
  readonly name: string;
  readonly value: string;
  /** The value is then an SQL string literal, or its type, `_` and its text. */
  readonly isCustom: boolean;
}

export interface QueryPacket {
  readonly id: string;
  readonly quotaKey: string;
  readonly settings: readonly NamedValue[];
  /** False when another server asks for only a first stage. */
  readonly isComplete: boolean;
  readonly isCompressed: boolean;
  /** With an INSERT's data, if that is in the text. */
  readonly text: Buffer;
  readonly parameters: readonly NamedValue[];
}

const shortBytesMax = 1 << 16;
/** Of all settings together, and of all parameters. */
const listBytesMax = 1 << 20;
const textBytesMax = 256 << 20;
const completeStage = 2;

export const readName = (reader: Reader, what: string) => reader.string(what, shortBytesMax);

export function* readHello(reader: Reader): Parse<Hello> {
  yield* readName(reader, "the client's name");
  yield* skipVarints(reader, 2);
  return {
    revision: yield* reader.varint(),
    database: yield* readName(reader, "the database's name"),
    user: yield* readName(reader, "the user's name"),
    password: yield* readName(reader, 'the password'),
  };
}

function* skipVarints(reader: Reader, count: number): Parse {
  for (let left = count; left > 0; left--) yield* reader.varint();
}

/** Returns the quota key. The rest describes the client. */
function* clientInfo(reader: Reader, revision: number): Parse<string> {
  if ((yield* reader.byte()) === 0) return '';
  yield* reader.skipStrings(3);
  if (revision >= revisions.queryStartTime) yield* reader.skip(8);
  if ((yield* reader.byte()) !== 1) throw new QueryError('NOT_IMPLEMENTED', 'A query passed on by another server');
  yield* reader.skipStrings(3);
  yield* skipVarints(reader, 3);
  const quotaKey = revision >= revisions.quotaKey ? yield* readName(reader, 'the quota key') : '';
  if (revision >= revisions.distributedDepth) yield* reader.varint();
  if (revision >= revisions.versionPatch) yield* reader.varint();
  if (revision >= revisions.openTelemetry && (yield* reader.byte()) !== 0) {
    yield* reader.skip(24);
    yield* reader.skipStrings(1);
    yield* reader.skip(1);
  }
  if (revision >= revisions.parallelReplicas) yield* skipVarints(reader, 3);
  return quotaKey;
}

type ReadValue = (name: string) => Parse<Omit<NamedValue, 'name'>>;

function* list(reader: Reader, what: string, readValue: ReadValue): Parse<NamedValue[]> {
  const items: NamedValue[] = [];
  for (let bytes = 0; ; ) {
    const name = yield* readName(reader, `a name among the ${what}`);
    if (name === '') return items;
    const item = { name, ...(yield* readValue(name)) };
    bytes = within(bytes + 16 + name.length + item.value.length, listBytesMax, `The size of the ${what}`);
    items.push(item);
  }
}

function* textValue(reader: Reader): ReturnType<ReadValue> {
  const isCustom = ((yield* reader.varint()) & 2) !== 0;
  return { isCustom, value: yield* reader.string('a value', listBytesMax) };
}

/** An old client writes each setting as its type has it, so an unknown one cannot even be skipped. */
function* binaryValue(reader: Reader, name: string, type: string | undefined): ReturnType<ReadValue> {
  if (type === undefined) throw new QueryError('UNKNOWN_SETTING', `Unknown setting '${name}'`);
  if (!/^(Bool|(NonZero)?U?Int\d+|Seconds|Milliseconds|MaxThreads)$/.test(type)) {
    return { isCustom: false, value: yield* reader.string('a value', listBytesMax) };
  }
  const number = yield* reader.bigVarint();
  return { isCustom: false, value: String(type.startsWith('Int') ? (number >> 1n) ^ -(number & 1n) : number) };
}

export function* readQuery(
  reader: Reader,
  revision: number,
  typeOfSetting: (name: string) => string | undefined,
): Parse<QueryPacket> {
  const id = yield* readName(reader, "the query's id");
  const quotaKey = yield* clientInfo(reader, revision);
  const settings = yield* list(reader, 'settings', (name) =>
    revision >= revisions.settingsAsText ? textValue(reader) : binaryValue(reader, name, typeOfSetting(name)),
  );
  if (revision >= revisions.interserverSecret) yield* reader.skipStrings(1);
  const isComplete = (yield* reader.varint()) === completeStage;
  const isCompressed = (yield* reader.varint()) !== 0;
  const text = yield* reader.bytes(within(yield* reader.varint(), textBytesMax, 'The length of the query'));
  const parameters = revision >= revisions.parameters ? yield* list(reader, 'parameters', () => textValue(reader)) : [];
  return { id, quotaKey, settings, isComplete, isCompressed, text, parameters };
}
