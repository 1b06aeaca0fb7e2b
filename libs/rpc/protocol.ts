import { createHash } from 'node:crypto';
import type { Bytes } from '#common';

/** Roles of different versions must not guess at each other's messages. */
export const protocolVersion = '1';
export const versionHeader = 'x-cubehouse-protocol';
export const queryIdHeader = 'x-cubehouse-query-id';
/** Asks for the progress of the work in each heartbeat. */
export const progressHeader = 'x-cubehouse-progress';
export const heartbeatMs = 1000;

const queryIds = new WeakMap<AbortSignal, string>();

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
