/** A table's computed rows, part by part. Each is computed once, for all the queries that wait for it, and kept. */
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { Part } from '#catalog';
import { memoize, present, rowsIn, unlessAborted } from '#common';
import { decodeNative, type NativeColumn, outputClause, scalarAt, scalarType } from '#kernel';
import { integerLiteral, type Select } from '#sql';
import { computingSql, groupedByPart } from './computed-query.ts';
import { permissive } from './local-definition.ts';
import type { Mounts } from './mounts.ts';
import { type TableScan, tableScan } from './schema.ts';

export interface ComputedResult {
  /** Of this one computation, since another could give the rows in another order. */
  readonly key: string;
  readonly rows: number;
  /** Each has a column for each expression. */
  readonly blocks: readonly (readonly NativeColumn[])[];
}

const keptBytesMax = 128 << 20;
const statementsMax = 8;
const resultBytesMax = { name: 'max_result_bytes', value: integerLiteral(1 << 30) };
/** Starting threads costs more than one of them needs for this many rows. */
const serialRowsMax = 100_000;
const serial = { name: 'max_threads', value: integerLiteral(1) };

/** The columns that can be decoded. The others can be read only through an expression. */
export const scalarColumns = ({ schema }: TableScan) => schema.columns.filter(({ type }) => scalarType(type));

let resultCount = 0;

const resultOf = (blocks: ComputedResult['blocks']): ComputedResult => ({
  key: `computed ${resultCount++}`,
  rows: blocks.reduce((sum, [first]) => sum + present(first).values.length, 0),
  blocks,
});

function bytesOf({ blocks }: ComputedResult): number {
  let bytes = 1024;
  for (const { values, strings } of blocks.flat()) {
    bytes += 256 + values.byteLength;
    for (const text of strings ?? []) bytes += 32 + text.length;
  }
  return bytes;
}

/** A copy, which keeps no more of the block alive than it needs. */
function columnRange(column: NativeColumn, start: number, end: number): NativeColumn {
  const { type, strings } = column;
  const [values, nulls] = [column.values.slice(start, end), column.nulls?.slice(start, end)];
  if (!strings) return { type, values, nulls };
  const codes = new Map<string, number>();
  const codeOf = (index: number) => memoize(codes, present(strings[index]), () => codes.size);
  return { type, nulls, values: Uint32Array.from(values as Uint32Array, codeOf), strings: [...codes.keys()] };
}

/** Cuts blocks wherever their last column changes, and files them under it. */
function byLastColumn(blocks: readonly NativeColumn[][]): Map<unknown, NativeColumn[][]> {
  const groups = new Map<unknown, NativeColumn[][]>();
  for (const block of blocks) {
    const last = present(block.at(-1));
    for (let start = 0, end = 0; start < last.values.length; start = end) {
      const name = scalarAt(last, start);
      while (end < last.values.length && scalarAt(last, end) === name) end++;
      memoize(groups, name, () => []).push(block.slice(0, -1).map((column) => columnRange(column, start, end)));
    }
  }
  return groups;
}

export class ComputedResults {
  readonly #mounts: Mounts;
  readonly #kept = new LRUCache<string, ComputedResult>({
    maxSize: keptBytesMax,
    sizeCalculation: (result, key) => bytesOf(result) + key.length,
  });
  readonly #pending = new Map<string, Promise<ComputedResult>>();
  readonly #running = pLimit(statementsMax);

  constructor(mounts: Mounts) {
    this.#mounts = mounts;
  }

  /** The values of `exprs`, which are over the table's columns and have scalar types, for each part. */
  of(table: TableScan, exprs: readonly string[], signal?: AbortSignal): Promise<ComputedResult[]> {
    const computed = present(table.computed);
    const { parts } = present(computed.tables[0]);
    const prefix = `${computed.key} ${exprs.join(', ')} `;
    const known = parts.map(({ id }) => this.#kept.get(prefix + id) ?? this.#pending.get(prefix + id));
    const missing = parts.filter((_, at) => !known[at]);
    const together = missing.length > 1 ? groupedByPart(computed) : undefined;
    const batch = together && this.#running(() => this.#compute(table, together, exprs, missing));
    const start = (part: Part) => {
      const key = prefix + part.id;
      const results = batch ?? this.#running(() => this.#compute(table, computed.query, exprs, [part]));
      const result = results.then((all) => present(all.get(part)));
      this.#pending.set(key, result);
      result
        .then((done) => this.#kept.set(key, done))
        .catch(() => undefined)
        .then(() => this.#pending.delete(key));
      return result;
    };
    return unlessAborted(Promise.all(parts.map((part, at) => known[at] ?? start(part))), signal);
  }

  /** Takes no signal, since other queries may come to wait for it. */
  async #compute(
    table: TableScan,
    query: Select,
    exprs: readonly string[],
    parts: readonly Part[],
  ): Promise<Map<Part, ComputedResult>> {
    const [first, ...others] = present(table.computed).tables;
    const scans = [tableScan(present(first), parts), ...others];
    const { settings: own = [], ...bare } = query;
    const rows = rowsIn(scans.flatMap((scan) => scan.parts));
    const mount = await this.#mounts.mount(scans, bare);
    try {
      const isByPart = parts.length > 1;
      const settings = [...permissive, resultBytesMax, ...(rows <= serialRowsMax ? [serial] : []), ...own];
      const sql = mount.localize(computingSql(table, bare, exprs, isByPart));
      const { bytes } = await mount.process.run(`${sql} ${outputClause('Native', [...settings, ...mount.settings])}`);
      const blocks = decodeNative(bytes);
      const groups = isByPart ? byLastColumn(blocks) : undefined;
      return new Map(parts.map((part) => [part, resultOf(groups ? (groups.get(mount.nameOf(part)) ?? []) : blocks)]));
    } finally {
      mount.release();
    }
  }
}
