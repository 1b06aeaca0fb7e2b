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
  type ResultColumn,
  visitDeep,
  withConstants,
} from '#planner';
import { type Expr, integerLiteral, type Query, type Select, type Setting } from '#sql';
import { type FlatJoin, flatJoins } from './flatten.ts';
import type { JoinScope } from './sources.ts';

export interface JoinShape {
  /** The same object for every query that the shape serves. */
  readonly ways: readonly FlatJoin[];
  readonly scope: JoinScope;
  header(): Promise<readonly ResultColumn[]>;
  /** Puts the query's own constants into a part of a way, and any further values. */
  bind<Tree extends Query>(query: Tree, more?: readonly (readonly [Expr, Expr])[]): Tree;
}

interface Known {
  readonly ways: readonly FlatJoin[];
  readonly lifted: readonly Expr[];
  /** Whether the ways hold each of those constants as it is, so that another can take its place. */
  readonly isGeneral: boolean;
}

/** The general path will find the fault again, and word it for the query as it was written. */
export function declineFault(error: unknown): never {
  if (error instanceof QueryError && error.isCallersFault) decline(error.message);
  throw error;
}

function holdsAll({ select, sources, scalars }: FlatJoin, constants: readonly Expr[]): boolean {
  const held = new Set<Expr>();
  const subqueries = [...sources.map(({ origin }) => origin), ...scalars.map(({ query }) => query)];
  for (const query of [select, ...subqueries])
    if (typeof query !== 'number') visitDeep(query, { expr: (expr) => held.add(expr) });
  return constants.every((constant) => held.has(constant));
}

export class JoinShapes {
  readonly #kernel: Kernel;
  readonly #mounts: Mounts;
  readonly #describer: Describer;
  readonly #headers = new WeakMap<Known, Promise<readonly ResultColumn[]>>();
  readonly #known = new LRUCache<string, Promise<Known | Declined>>({
    maxSize: 32 << 20,
    sizeCalculation: (_, key) => 8192 + 32 * key.length,
  });

  constructor(kernel: Kernel, mounts: Mounts, describer: Describer) {
    this.#kernel = kernel;
    this.#mounts = mounts;
    this.#describer = describer;
  }

  async find(select: Select, tables: readonly TableScan[], settings: readonly Setting[]): Promise<JoinShape> {
    const scope = this.#scopeOf(tables, isOn(settings, 'join_use_nulls', false));
    const { key: shape, constants } = liftConstants(select);
    // The sizes decide which table is scanned.
    const sizes = tables.map(
      ({ id, isShare, parts }) => `${id} ${isShare} ${Math.floor(Math.log2(rowsIn(parts)) / 2)}`,
    );
    const learn = async (): Promise<Known | Declined> => {
      try {
        const ways = await flatJoins(select, scope);
        return { ways, lifted: constants, isGeneral: ways.every((way) => holdsAll(way, constants)) };
      } catch (error) {
        if (error instanceof Declined) return error;
        throw error;
      }
    };
    const key = `${scope.usesNulls} ${sizes} ${shape}`;
    let known = await memoizeAsync(this.#known, key, learn);
    if (!(known instanceof Declined || known.isGeneral))
      known = await memoizeAsync(this.#known, `${key} ${JSON.stringify(constants)}`, learn);
    if (known instanceof Declined) throw known;

    const swaps = known.lifted.map((constant, at) => [constant, present(constants[at])] as const);
    return {
      ways: known.ways,
      scope,
      header: () => memoizeAsync(this.#headers, known, () => scope.describe(select)),
      bind: (query, more = []) => withConstants(query, new Map([...swaps, ...more])),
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
