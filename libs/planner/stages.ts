/** Cuts an outline in two: what each worker computes from its share of the rows, and how the server finishes. */
import { memoize } from '#common';
import {
  type Call,
  call,
  type Expr,
  hasSubquery,
  identifier,
  integerLiteral,
  mapChildren,
  printExpr,
  type Select,
} from '#sql';
import { type Outline, plainAggregate, substitution } from './outline.ts';
import { decline } from './resolve.ts';

export const stagePrefix = '_stage';

/** Both still lack their FROM. */
export interface Stages {
  readonly partial: Select;
  readonly final: Select;
}

/** The columns that the first stage sends. */
class Fields {
  readonly columns: Expr[] = [];
  readonly keys: Expr[] = [];
  readonly #names = new Map<string, Expr>();

  value(expr: Expr): Expr {
    return memoize(this.#names, printExpr(expr), () => {
      const name = `${stagePrefix}${this.columns.length}`;
      this.columns.push({ kind: 'alias', expr, name });
      return identifier(name);
    });
  }

  key(expr: Expr): Expr {
    const field = this.value(expr);
    if (!this.keys.includes(field)) this.keys.push(field);
    return field;
  }
}

/** Computes an aggregate in two steps. Adds what the first needs to `fields`, and returns the second. */
export type Decomposition = (aggregate: Call, fields: Fields) => Expr;

/** Into aggregates with plain results, which the compiled engine can compute too. */
export const intoPlainAggregates: Decomposition = (aggregate, fields) => {
  const { name, argument, when } = plainAggregate(aggregate);
  const form = (stem: string) => (when ? `${stem}If` : stem);
  const args = [argument, when].filter((expr) => expr !== undefined);
  const partial = (stem: string) => fields.value(call(form(stem), ...args));
  switch (name) {
    case 'count':
    case 'sum':
      return call('sum', partial(name));
    case 'avg':
      return call('divide', call('sum', partial('sum')), call('sum', partial('count')));
    case 'min':
    case 'max':
      // A share with no rows reports its type's default, which is no candidate.
      return call(`${name}If`, partial(name), call('greater', partial('count'), integerLiteral(0)));
    case 'uniqExact':
      return call(form(name), ...args.map((expr) => fields.key(expr)));
  }
};

/** Written out and merged, their states do not give the value of the rows. */
const brokenStates = /^(groupNumericIndexedVector|singleValueOrNull|estimateCompressionRatio|studentTTestOneSample)/;

/** The name that takes -State and -Merge for this aggregate. */
export function stateStem({ name, nulls }: Call): string {
  if (nulls) decline('it uses RESPECT NULLS or IGNORE NULLS');
  if (brokenStates.test(name)) decline('the kernel merges its state wrongly');
  return name.replace(/^countDistinct(If)?$/, 'uniqExact$1');
}

/** Into the kernel's own intermediate states, which every aggregate function has. */
export const intoStates: Decomposition = (aggregate, fields) => {
  const name = stateStem(aggregate);
  const state = fields.value({ ...aggregate, name: `${name}State` });
  return { ...aggregate, name: `${name}Merge`, args: [state] };
};

/** Leaves an expression to the second stage, since it may fail on a row that a worker sends and the result drops. */
function deferred(expr: Expr, fields: Fields, parameters: readonly string[] = []): Expr {
  if (expr.kind === 'identifier') return parameters.includes(expr.path[0] ?? '') ? expr : fields.value(expr);
  if (hasSubquery(expr)) return fields.value(expr);
  const inScope = expr.kind === 'lambda' ? [...parameters, ...expr.parameters] : parameters;
  return mapChildren(expr, (child) => deferred(child, fields, inScope));
}

const count = (rows: number | undefined) => (rows === undefined ? undefined : integerLiteral(rows));

export function stagesOf(outline: Outline, decompose: Decomposition): Stages {
  const { groups, having, orderBy, filter: where, limit, offset } = outline;
  const fields = new Fields();
  const window = { limit: count(limit), offset: count(offset || undefined) };
  // A worker cannot know which of its rows the offset will skip.
  const rowsNeeded = limit === undefined ? undefined : limit + offset;

  if (!groups) {
    if (orderBy.length === 0 || limit === undefined)
      decline('it neither aggregates nor takes the first rows of an order');
    const columns = outline.columns.map((column) => deferred(column, fields));
    const order = orderBy.map((item) => ({ ...item, expr: fields.value(item.expr) }));
    return {
      partial: { kind: 'select', columns: fields.columns, where, orderBy: order, limit: count(rowsNeeded) },
      final: { kind: 'select', columns, orderBy: order, ...window },
    };
  }

  const keys = groups.keys.map((key) => [key, fields.key(key)] as const);
  const rewrite = substitution([
    ...keys,
    ...groups.aggregates.map((aggregate) => [aggregate, decompose(aggregate, fields)] as const),
  ]);
  const groupBy = (by: readonly Expr[]) => (by.length > 0 ? ({ kind: 'keys', keys: by } as const) : undefined);
  const stopsEarly = groups.aggregates.length === 0 && !having && orderBy.length === 0;
  return {
    partial: {
      kind: 'select',
      columns: fields.columns,
      where,
      ...(stopsEarly ? { distinct: true, limit: count(rowsNeeded) } : { groupBy: groupBy(fields.keys) }),
    },
    final: {
      kind: 'select',
      columns: outline.columns.map(rewrite),
      groupBy: groupBy(keys.map(([, field]) => field)),
      having: having && rewrite(having),
      orderBy: orderBy.length > 0 ? orderBy.map((item) => ({ ...item, expr: rewrite(item.expr) })) : undefined,
      ...window,
    },
  };
}
