/** Names, types and errors come from the kernel, once for each shape of query or expression. */
import { LRUCache } from 'lru-cache';
import { batched, memoizeAsync } from '#common';
import type { KernelProcess } from '#kernel';
import {
  type Expr,
  identifier,
  integerLiteral,
  printExpr,
  printQuery,
  printSettings,
  type Query,
  type Setting,
} from '#sql';
import { castParts, listItems } from './constants.ts';
import { isComparison } from './outcomes.ts';

export interface ResultColumn {
  readonly name: string;
  readonly type: string;
}

/** An expression can have a type, such as LowCardinality(UInt8), that a structure may not declare without this. */
export const anyFieldType: Setting = { name: 'allow_suspicious_low_cardinality_types', value: integerLiteral(1) };

export type TypeOf = (expr: Expr, options?: { exact: boolean }) => Promise<string>;

const cacheOptions = { maxSize: 16 << 20, sizeCalculation: (_: unknown, key: string) => key.length + 256 };

function itemClass(item: Expr): string {
  if (item.kind === 'literal') return item.type;
  const cast = castParts(item);
  return cast?.value.kind === 'literal' ? `${cast.value.type} as ${cast.type}` : 'other';
}

function literalClass(expr: Expr): string | undefined {
  const classes = new Set(listItems(expr).map(itemClass));
  const [only] = classes;
  return classes.size === 1 && only !== 'other' ? `${only} ${expr.kind === 'call' ? expr.name : 'literal'}` : undefined;
}

/** A condition with its compared literals reduced to their class. Their values do not change its type. */
function shapeOf(expr: Expr): Expr {
  if (expr.kind !== 'call') return expr;
  if (['and', 'or', 'not'].includes(expr.name)) return { ...expr, args: expr.args.map(shapeOf) };
  if (!isComparison(expr.name) && expr.name !== 'in' && expr.name !== 'notIn') return expr;
  const args = expr.args.map((argument) => {
    const kind = literalClass(argument);
    return kind ? identifier('?', kind) : argument;
  });
  return { ...expr, args };
}

export class Describer {
  readonly #headers = new LRUCache<string, Promise<ResultColumn[]>>(cacheOptions);
  readonly #types = new LRUCache<string, Promise<string>>(cacheOptions);

  header(process: KernelProcess, query: Query, settings: readonly Setting[] = []): Promise<ResultColumn[]> {
    const shape = printQuery(
      query.kind === 'select' && query.where ? { ...query, where: shapeOf(query.where) } : query,
    );
    const key = settings.length > 0 ? `${shape} ${printSettings(settings)}` : shape;
    return memoizeAsync(this.#headers, key, () => describe(process, printQuery(query), settings));
  }

  /** Types of expressions over `source`. Those asked for together cost one statement. */
  over(process: KernelProcess, source: string): TypeOf {
    const ask = batched(async (exprs: Expr[]) => {
      const columns = await describe(process, `SELECT ${exprs.map(printExpr).join(', ')} FROM ${source}`);
      return columns.map(({ type }) => type);
    });
    return (expr, options) =>
      memoizeAsync(this.#types, `${source} ${printExpr(options?.exact ? expr : shapeOf(expr))}`, () => ask(expr));
  }
}

async function describe(
  process: KernelProcess,
  query: string,
  settings: readonly Setting[] = [],
): Promise<ResultColumn[]> {
  const rows = await process.rows(
    `DESCRIBE (${query}) SETTINGS print_pretty_type_names = 0, ${printSettings([anyFieldType, ...settings])}`,
  );
  return rows.map(([name = '', type = '']) => ({ name, type }));
}
