/** Has the kernel compute a function for each value that a column can hold. */
import { present, settleAll } from '#common';
import { encodeNative, type KernelProcess } from '#kernel';
import { sized, varint } from '#wire';
import type { LookupTerm } from '../plan/plan.ts';
import type { Piece, Series } from './cache.ts';
import { fetchOverFile } from './fetch.ts';
import type { HeapDictionary } from './heap-dictionary.ts';
import { ingest } from './ingest.ts';
import type { Lease } from './lease.ts';
import { Staging } from './staging.ts';
import { Workspace } from './workspace.ts';

/** The values from `first` on, or else the codes of a dictionary. NULL comes after them. */
export interface Domain {
  readonly first: number;
  readonly count: number;
  readonly hasNulls: boolean;
  readonly dictionary?: HeapDictionary;
  /** A column of NULLs has a code before its dictionary has a string for it. */
  readonly isBlank: boolean;
}

export interface LookupRequest {
  readonly process: KernelProcess;
  readonly lease: Lease;
  readonly signal: AbortSignal;
  readonly parallelism: number;
}

/** A statement computes at least this many. */
const shareMin = 1 << 15;

const stemOf = ({ dictionary, isBlank }: Domain) => `${dictionary?.id} ${isBlank} `;
export const domainKey = (domain: Domain) => `${stemOf(domain)}${domain.first} ${domain.count} ${domain.hasNulls}`;

/** Native blocks with the domain's places from `start` up to `end`. */
function blocksOf({ columnName: name, column }: LookupTerm, domain: Domain, start: number, end: number, lease: Lease) {
  const { first, count, dictionary, isBlank } = domain;
  const { type } = column;
  const held = dictionary && !isBlank ? Math.max(start, Math.min(end, count)) : start;
  const header = sized(name) + sized(type.nullable ? 'Nullable(String)' : 'String');
  const entries = (dictionary?.runs(start, held) ?? []).flatMap((run) => [
    Buffer.from(varint(1) + varint(run.count) + header, 'latin1'),
    new Uint8Array(type.nullable ? run.count : 0),
    new Uint8Array(lease.cache.heap.buffer, run.address, run.bytes),
  ]);
  const valueAt = (row: number) => (held + row === count ? null : dictionary ? '' : first + held + row);
  return held < end ? [...entries, encodeNative([{ name, type, valueAt }], end - held)] : entries;
}

/** The table that knows most of the dictionary's entries, and how many. */
function earlierTable(series: Series, domain: Domain, lease: Lease): [Piece, number] | undefined {
  if (!domain.dictionary) return undefined;
  const known = ({ key, values }: Piece) => Math.min(domain.count, values.rows - Number(key.endsWith('true')));
  const alike = [...series.pieces.values()].filter(({ key }) => key.startsWith(stemOf(domain)));
  const [best, ...others] = alike.sort((a, b) => known(b) - known(a));
  for (const piece of others) if (known(piece) < domain.count) lease.cache.evictIfIdle(piece);
  return best && [present(lease.find(series, best.key)), known(best)];
}

export function computeLookup(term: LookupTerm, domain: Domain, series: Series, request: LookupRequest) {
  const { process, lease, signal, parallelism } = request;
  const size = domain.count + Number(domain.hasNulls);
  return Workspace.useAsync(lease.cache, async (space) => {
    const staging = new Staging(space, series, size);
    const [earlier, known = 0] = earlierTable(series, domain, lease) ?? [];
    if (earlier) staging.copyFrom(earlier, known);
    const share = Math.max(shareMin, Math.ceil((size - known) / parallelism));
    const computeShare = (_: unknown, index: number) => {
      const [start, end] = [known + index * share, Math.min(size, known + (index + 1) * share)];
      const blocks = blocksOf(term, domain, start, end, lease);
      return fetchOverFile(process, term, blocks, signal, (path) => ingest(path, lease.cache, [staging], start, end));
    };
    await settleAll(Array.from({ length: Math.ceil((size - known) / share) }, computeShare));
    return lease.add(series, domainKey(domain), staging.assembled());
  });
}
