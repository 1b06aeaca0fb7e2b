/**
 * HAVING, and ORDER BY with LIMIT, over finished groups, so that JavaScript reads only the few that may be in the
 * result. A heap keeps the digits of the best sort keys so far, each followed by a zero to beat the heap's first filling.
 */
import { present } from '#common';
import { unlessDeclinedNow } from '#planner';
import type { Finish, SortKey, Term } from '../plan/plan.ts';
import type { TableShape } from '../runtime/job.ts';
import { heapFunctions, spareRecord, wordOf } from './best-records.ts';
import type { ConstantPool } from './constants.ts';
import type { Node } from './ir.ts';
import type { Lowering } from './lower.ts';
import type { Finished, Operator, OperatorCode, Relation } from './operator.ts';
import { sortDigits } from './ordinals.ts';
import { describe, described, descriptorOf, eachListed } from './records.ts';
import { isCompilable, ScalarCode } from './scalar.ts';
import { advance, get, indexed, Locals, set } from './wat.ts';

const heapRecordsMax = 200_000;
/** More strings than this are not ranked only to break ties. */
const tieStringsMax = 100_000;
const skippedMin = 64;
const parameters = ['$frame', '$constants', '$table', '$list', '$count'];

interface Top {
  readonly digits: readonly Node[];
  /** With those that the offset rules out. */
  readonly count: number;
  readonly offset: number;
  /** False if there are further sort keys, so that a record which ties may yet win. */
  readonly isWholeOrder: boolean;
}

/**
 * Defines functions that shorten a list of records and return its length. `sift` offers each record to the heap, and
 * `prune` drops those that later ones have beaten. `skip` drops those that are better than the heap's root.
 */
export class Sieve implements Operator {
  readonly table: TableShape;
  readonly nodes: readonly Node[];
  readonly signature: string;
  readonly #having: Node;
  readonly #top: Top | undefined;

  constructor(having: Node, top: Top | undefined) {
    this.nodes = [having, ...(top?.digits ?? [])];
    this.table = { kind: 'heap', stride: 8 * (top?.digits.length ?? 1), capacity: top?.count ?? 0 };
    this.signature = `sieve ${top?.isWholeOrder}`;
    this.#having = having;
    this.#top = top;
  }

  scan(): OperatorCode {
    return {};
  }

  functions(index: number, pool: ConstantPool): string {
    const heap = descriptorOf(index);
    if (!this.#top) return this.#sift(heap, pool);
    const filters =
      this.#filter('prune', heap, pool, '$kept', '$dropped') + this.#filter('skip', heap, pool, '$dropped', '$kept');
    return this.#sift(heap, pool) + filters + heapFunctions(this.table.stride, index);
  }

  /** What the sieve left of a result, less most of the records that come before the offset. */
  relationOf(finished: Finished): Pick<Relation, 'records' | 'sifted' | 'skipped'> {
    const { records, descriptors, exports, constants, table, frame } = finished;
    const heaps = descriptors.map((all) => present(all.at(-1)));
    const sifted = heaps.reduce((sum, heap) => sum + heap.get('size'), 0);
    const { count = 0, offset = 0 } = this.#top ?? {};
    if (offset < skippedMin) return { records, sifted };
    // Each offer of the best possible key takes the worst out, until the root is the first that is wanted.
    const [heap, { stride }] = [present(heaps[0]), this.table];
    const spare = heap.get('address') + stride * count;
    present(exports.fill)(spare, 0, stride);
    for (let left = count - offset; left > 1; left--) present(exports.offer)(heap.address, spare);
    const kept = present(exports.skip)(frame, constants, table, records.byteOffset, records.length);
    return { records: records.subarray(0, kept), sifted, skipped: records.length - kept };
  }

  #sift(heap: string, pool: ConstantPool): string {
    const locals = new Locals();
    const [met, root, spare] = [locals.add('i32'), locals.add('i32'), locals.add('i32')];
    const offer = (record: string, { digits, isWholeOrder }: Top) => {
      const code = new ScalarCode(locals, pool, { record });
      const stores = digits.map((digit, at) =>
        code.using(digit, (value) => `(i64.store offset=${8 * at} ${get(spare)} ${value})`),
      );
      return `(block $wins
          ${this.#againstRoot(new ScalarCode(locals, pool, { record }), get(root), '$wins', '$dropped')}
          (br ${isWholeOrder ? '$dropped' : '$kept'}))
        ${stores.join('\n')}
        (call $offer ${heap} ${get(spare)})`;
    };
    const test = (record: string) => `
      ${new ScalarCode(locals, pool, { record }).using(this.#having, (holds) => `(br_if $dropped (i32.eqz ${holds}))`)}
      ${advance(met, 1)}
      ${this.#top ? offer(record, this.#top) : ''}`;
    const body = `${set(met, described('size', heap))}
      ${set(root, described('address', heap))}
      ${set(spare, spareRecord(heap, this.table.stride))}
      ${keeping(locals, test)}
      ${describe('size', heap, get(met))}`;
    return locals.func('sift', parameters, body, 'i32');
  }

  #filter(name: string, heap: string, pool: ConstantPool, onBetter: string, onWorse: string): string {
    const locals = new Locals();
    const root = locals.add('i32');
    const test = (record: string) =>
      this.#againstRoot(new ScalarCode(locals, pool, { record }), get(root), onBetter, onWorse);
    return locals.func(name, parameters, set(root, described('address', heap)) + keeping(locals, test), 'i32');
  }

  /** Leaves by one of the labels, unless the record ties with the root. */
  #againstRoot(code: ScalarCode, root: string, onBetter: string, onWorse: string): string {
    const compare = (digit: Node, at: number) =>
      code.using(
        digit,
        (value) => `(br_if ${onWorse} (i64.gt_u ${value} ${wordOf(root, 8 * at)}))
          (br_if ${onBetter} (i64.lt_u ${value} ${wordOf(root, 8 * at)}))`,
      );
    return this.#top?.digits.map(compare).join('\n') ?? '';
  }
}

/** Keeps the listed records for which `test` does not leave by `$dropped`, and leaves their number on the stack. */
function keeping(locals: Locals, test: (record: string) => string): string {
  const kept = locals.add('i32');
  const visit = (record: string) => `(block $dropped
    (block $kept ${test(record)})
    (i32.store ${indexed(get('$list'), get(kept), 4)} ${record})
    ${advance(kept, 1)})`;
  return eachListed(locals, visit) + get(kept);
}

function topOf(lowering: Lowering, order: readonly SortKey[], count: number, offset: number): Top | undefined {
  const isRanked = (term: Term, index: number) =>
    term.kind === 'field' && (index === 0 || (lowering.value(term).dictionary?.size ?? 0) <= tieStringsMax);
  const digits: Node[] = [];
  const isWholeOrder = order.every((key, index) => {
    const more = unlessDeclinedNow(
      () => (isCompilable(key.term) || isRanked(key.term, index)) && sortDigits(lowering, key),
    );
    if (more) digits.push(...more);
    return more;
  });
  if (digits.length === 0 && !isWholeOrder) return undefined;
  return { digits: [...digits, lowering.ir.integer(0n)], count, offset, isWholeOrder };
}

/** Undefined if it could drop nothing. The lowering must know the fields. */
export function sieveOf(lowering: Lowering, { selection, offset, limit }: Finish): Sieve | undefined {
  if (!selection || (selection.having && !isCompilable(selection.having))) return undefined;
  const having = unlessDeclinedNow(() => lowering.holds(selection.having));
  const count = limit ? offset + limit : Number.POSITIVE_INFINITY;
  const top = having && count <= heapRecordsMax ? topOf(lowering, selection.order, count, offset) : undefined;
  return having && (top || selection.having) ? new Sieve(having, top) : undefined;
}
