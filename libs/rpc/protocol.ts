import { createHash } from 'node:crypto';
import { type Bytes, QueryError, SignalSlot } from '#common';

/** Roles of different versions must not guess at each other's messages. */
export const protocolVersion = '2';
export const versionHeader = 'x-cubehouse-protocol';
export const pathHeader = 'x-cubehouse-path';
export const heartbeatMs = 1000;
/** How long a callee keeps a link that carries no call. */
export const idleMsMax = 60_000;

/** The first frame of a call. */
export interface CallHead {
  readonly method: string;
  readonly queryId: string;
  /** Asks for the progress of the work in each heartbeat. */
  readonly wantsProgress: boolean;
  readonly hasData: boolean;
  readonly args: unknown;
}

/** The first frame of a reply. */
export interface ReplyHead<Value> {
  readonly value: Value;
  readonly isWhole: boolean;
}

/** The peer is dead, stalled or leaving. Whatever it was asked may be asked of another. */
export class Unreachable extends QueryError {
  constructor(url: string, cause: string) {
    super('NETWORK_ERROR', `The process at ${new URL(url).host} ${cause}`);
  }
}

const queryIds = new SignalSlot<string>();

/** A statement's signal goes wherever its work does, so it can carry the id that the logs of each role show. */
export function withQueryId(signal: AbortSignal, queryId: string): AbortSignal {
  queryIds.set(signal, queryId);
  return signal;
}

export const queryIdOf = (signal: AbortSignal) => queryIds.get(signal) ?? '';

export interface Reply<Value = unknown, End = unknown> {
  readonly value: Value;
  /** Must be read to its end or returned. */
  readonly body?: AsyncGenerator<Uint8Array, End> | Uint8Array;
}

export type Method = (args: never, data: Bytes, signal: AbortSignal) => Promise<Reply>;

/** The secret itself never crosses the network. */
export function bearerOf(secret: string): string {
  return `Bearer ${createHash('sha256').update(`cubehouse cluster\n${secret}`).digest('hex')}`;
}
