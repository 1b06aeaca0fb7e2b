/** What is known of a SELECT with joins or subqueries before its data is read, kept by the shape of the query. */
import { LRUCache } from 'lru-cache';
import { memoizeAsync, present, QueryError, rowsIn } from '#common';
import type { Kernel } from '#kernel';
import type { Mounts, TableScan } from '#parts';
import {
  Declined,
  type Describer,
  decline,
  isOn,
  liftConstants,
  orReason,
  type ResultColumn,
  visitDeep,
  withConstants,
} from '#planner';
import { type Expr, integerLiteral, type Query, type Select, type Setting } from '#sql';
import { TooManyValues } from '../result/finish.ts';
import { type Attempt, type FlatJoin, firstAttempt, flatJoin, subqueriesOf } from './flatten.ts';
import { RepeatedKey } from './key-table.ts';
import { WideKey } from './matching.ts';
import type { JoinScope } from './sources.ts';

export interface JoinRequest {
  readonly select: Select;
  readonly tables: readonly TableScan[];
  readonly settings: readonly Setting[];
}

export interface JoinShape {
  /** The same object for every query that the shape serves. */
  readonly join: FlatJoin;
  readonly scope: JoinScope;
  /** Names the shape and the attempt. */
  readonly key: string;
  header(): Promise<readonly ResultColumn[]>;
  /** Puts the query's own constants into a part of `join`, and any further values. */
  bind<Tree extends Query>(query: Tree, more?: readonly (readonly [Expr, Expr])[]): Tree;
  /** For a while, `find` then makes another attempt, or declines for this reason. */
  fail(reason: Declined): void;
}

interface Known {
  readonly join: FlatJoin;
  readonly lifted: readonly Expr[];
  /** Whether the join holds each of those constants as it is, so that another can take its place. */
  readonly isGeneral: boolean;
}

const ordersMax = 2;
/** The size of a subquery's result can be due to one query's constants. */
const memoryMs = { usual: 600_000, ofSize: 15_000 };

function nextAttempt(attempt: Attempt, { isRestricted }: FlatJoin, reason: Declined): Attempt | undefined {
  const { order, byText } = attempt;
  if (reason instanceof RepeatedKey) return order + 1 < ordersMax ? { ...attempt, order: order + 1 } : undefined;
  if (reason instanceof WideKey)
    return byText.includes(reason.place) ? undefined : { ...attempt, byText: [...byText, reason.place] };
  return isRestricted ? { ...attempt, restricts: false } : undefined;
}

/** The general path will find the fault again, and word it for the query as it was written. */
function declineFault(error: unknown): never {
  if (error instanceof QueryError && error.isCallersFault) decline(error.message);
  throw error;
}

function holdsAll(join: FlatJoin, constants: readonly Expr[]): boolean {
  const held = new Set<Expr>();
  for (const query of [join.select, ...subqueriesOf(join)]) visitDeep(query, { expr: (expr) => held.add(expr) });
  return constants.every((constant) => held.has(constant));
}

export class JoinShapes {
  readonly #kernel: Kernel;
  readonly #mounts: Mounts;
  readonly #describer: Describer;
  readonly #headers = new WeakMap<FlatJoin, Promise<readonly ResultColumn[]>>();
  /** What the data showed, kept so that each query does not pay for finding out. A text is why no attempt is left. */
  readonly #attempts = new LRUCache<string, Attempt | string>({
    maxSize: 8 << 20,
    sizeCalculation: (_, key) => 256 + key.length,
    ttl: memoryMs.usual,
  });
  readonly #known = new LRUCache<string, Promise<Known | Declined>>({
    maxSize: 32 << 20,
    sizeCalculation: (_, key) => 8192 + 32 * key.length,
  });

  constructor(kernel: Kernel, mounts: Mounts, describer: Describer) {
    this.#kernel = kernel;
    this.#mounts = mounts;
    this.#describer = describer;
  }

  /** Calls `meet` before it plans a shape that it does not know. */
  async find({ select, tables, settings }: JoinRequest, meet?: (key: string) => void): Promise<JoinShape> {
    const scope = this.#scopeOf(tables, isOn(settings, 'join_use_nulls', false));
    const { key: lifted, constants } = liftConstants(select);
    // The sizes decide which table is scanned.
    const sizes = tables.map(
      ({ id, isShare, parts }) => `${id} ${isShare} ${Math.floor(Math.log2(rowsIn(parts)) / 2)}`,
    );
    const shape = `${scope.usesNulls} ${sizes} ${lifted}`;
    const attempt = this.#attempts.get(shape) ?? firstAttempt;
    if (typeof attempt === 'string') decline(attempt);
    const learn = async (): Promise<Known | Declined> => {
      const join = await orReason(flatJoin(select, scope, attempt));
      return join instanceof Declined ? join : { join, lifted: constants, isGeneral: holdsAll(join, constants) };
    };
    const key = `${shape} ${JSON.stringify(attempt)}`;
    if (!this.#known.has(key)) meet?.(shape);
    let known = await memoizeAsync(this.#known, key, learn);
    if (!(known instanceof Declined || known.isGeneral))
      known = await memoizeAsync(this.#known, `${key} ${JSON.stringify(constants)}`, learn);
    if (known instanceof Declined) throw known;

    const { join } = known;
    const swaps = known.lifted.map((constant, at) => [constant, present(constants[at])] as const);
    return {
      join,
      scope,
      key,
      header: () => memoizeAsync(this.#headers, join, () => scope.describe(select)),
      bind: (query, more = []) => withConstants(query, new Map([...swaps, ...more])),
      fail: (reason) => {
        const ttl = reason instanceof TooManyValues ? memoryMs.ofSize : memoryMs.usual;
        this.#attempts.set(shape, nextAttempt(attempt, join, reason) ?? reason.message, { ttl });
      },
    };
  }

  #scopeOf(tables: readonly TableScan[], usesNulls: boolean): JoinScope {
    const settings = [{ name: 'join_use_nulls', value: integerLiteral(Number(usesNulls)) }];
    const describe = async (query: Query) => {
      const process = await this.#mounts.define(...tables);
      return this.#describer.header(process, query, settings).catch(declineFault);
    };
    return { tables, usesNulls, describe, vocabulary: this.#kernel.vocabulary };
  }
}
