/** A dashboard sends one query many times with other values in its filters. What is left without them is its shape. */
import { hash } from 'node:crypto';
import type { Call, Expr, Query, Select } from '#sql';
import { mapDeep } from './deep.ts';
import { KeyText } from './key-text.ts';
import { isComparison } from './outcomes.ts';

/** A plan that is found by shape is not bound again, so these are calls that need no check and name no table. */
const constantFunction = new RegExp(
  `^(?:${[
    '_CAST|CAST|tuple|array|plus|minus|multiply|divide|intDiv|negate|concat|lower|upper',
    'now|now64|today|yesterday|fromUnixTimestamp(?:64(?:Milli|Micro|Nano))?|parseDateTime(?:64)?BestEffort',
    'to(?:Date|Date32|DateTime|DateTime64|String|Monday|YYYYMM|YYYYMMDD|UnixTimestamp|U?Int(?:8|16|32|64)|Float(?:32|64))',
    '(?:toInterval|toStartOf|add|subtract)(?:Second|Minute|Hour|Day|Week|Month|Quarter|Year)s?|toStartOfInterval',
  ].join('|')})$`,
);

const connectives = new Set(['and', 'or', 'not']);
const matches = new Set(['in', 'notIn', 'like', 'notLike', 'ilike', 'notILike']);

export const isComparing = (name: string) => isComparison(name) || matches.has(name);

const isPlainCall = (expr: Expr): expr is Call & { readonly over?: undefined } =>
  expr.kind === 'call' &&
  !expr.parameters &&
  !expr.bracketed &&
  !expr.operator &&
  !expr.nulls &&
  expr.over === undefined;

function isConstant(expr: Expr): boolean {
  if (expr.kind !== 'call') return expr.kind === 'literal';
  const isBare = !expr.parameters && !expr.nulls && expr.over === undefined;
  return isBare && constantFunction.test(expr.name) && expr.args.every(isConstant);
}

export interface Lifted {
  /** Equal only for queries that differ in nothing but their constants. It means nothing to another process. */
  readonly key: string;
  /** The query's own nodes, each once, in an order that depends on the key alone. */
  readonly constants: readonly Expr[];
}

/** The way from a query to its inner ones, other than through an expression, which a column could be named after. */
const leadsToQueries = new Set(['first', 'rest', 'query', 'with', 'from', 'joins', 'table', 'source']);

type IsLifted = (operand: Expr) => boolean;

/** Every NULL is one object, so it cannot be told by its identity. */
const isFilterValue: IsLifted = (expr) => (expr.kind === 'literal' ? expr.type !== 'null' : isConstant(expr));
const isNumber: IsLifted = (expr) => expr.kind === 'literal' && (expr.type === 'integer' || expr.type === 'float');
/** HAVING is rewritten in terms of keys and aggregates, and only a literal is sure to come through as it is. */
const liftedIn = new Map([
  ['prewhere', isFilterValue],
  ['where', isFilterValue],
  ['having', isNumber],
]);

/** No constant is lifted from these. */
const lastingClauses = ['columns', 'groupBy', 'orderBy'] as const;
const digests = new WeakMap<object, string>();

interface Field {
  readonly code: number;
  readonly isLifted: IsLifted | undefined;
  readonly leadsToQueries: boolean;
  readonly mayLast: boolean;
}

/** Those of all kinds of node, numbered as they are met. */
const fields = new Map<string, Field>();

function newField(name: string): Field {
  const field = {
    code: fields.size + 1,
    isLifted: liftedIn.get(name),
    leadsToQueries: leadsToQueries.has(name),
    mayLast: lastingClauses.some((it) => it === name),
  };
  fields.set(name, field);
  return field;
}

const marks = { end: 0, text: 1, list: 2, name: 3, call: 4, node: 5, other: 6, place: 7, digest: 8 } as const;
const key = new KeyText();

/** Spells a tree briefly, and so that no two trees are spelled alike. */
class KeyWriter {
  /** BETWEEN holds its first operand twice. */
  readonly places = new Map<Expr, number>();
  /** A named lambda can stand in for any function. */
  hasNamedLambda = false;

  /** With `lifts`, the constants of the filters that it leads to are left out. */
  any(value: unknown, lifts: boolean): void {
    if (typeof value !== 'object') {
      key.mark(typeof value === 'string' ? marks.text : marks.other);
      key.text(`${value}`);
    } else if (Array.isArray(value)) {
      key.mark(marks.list);
      for (const item of value) this.any(item, lifts);
      key.mark(marks.end);
    } else {
      this.#node(value as Expr, lifts);
    }
  }

  #node(node: Expr, lifts: boolean): void {
    if (node.kind === 'identifier' && node.path.length === 1) {
      key.mark(marks.name);
      key.text(node.path[0] as string);
      return;
    }
    if (isPlainCall(node)) {
      this.#open(node);
      for (const argument of node.args) this.#node(argument, false);
    } else {
      if (node.kind === 'alias' && node.expr.kind === 'lambda') this.hasNamedLambda = true;
      this.#fields(node as object as Record<string, unknown>, lifts);
    }
    key.mark(marks.end);
  }

  #open({ name }: Call): void {
    key.mark(marks.call);
    key.text(name);
  }

  #fields(node: Record<string, unknown>, lifts: boolean): void {
    key.mark(marks.node);
    for (const name in node) {
      const value = node[name];
      if (value === undefined) continue;
      const field = fields.get(name) ?? newField(name);
      key.number(field.code);
      if (lifts && field.isLifted) this.#condition(value as Expr, field.isLifted);
      else if (field.mayLast && digests.has(value as object)) this.#digest(value as object);
      else this.any(value, lifts && field.leadsToQueries);
    }
  }

  #digest(clause: object): void {
    key.mark(marks.digest);
    key.text(digests.get(clause) as string);
  }

  #condition(expr: Expr, isLifted: IsLifted): void {
    const isConnective = expr.kind === 'call' && connectives.has(expr.name);
    if (!isPlainCall(expr) || !(isConnective || (expr.args.length === 2 && isComparing(expr.name)))) {
      this.#node(expr, false);
      return;
    }
    this.#open(expr);
    for (const argument of expr.args) {
      if (isConnective) this.#condition(argument, isLifted);
      else if (isLifted(argument)) this.#place(argument);
      else this.#node(argument, argument.kind === 'subquery');
    }
    key.mark(marks.end);
  }

  #place(constant: Expr): void {
    const place = this.places.get(constant) ?? this.places.size;
    this.places.set(constant, place);
    key.mark(marks.place);
    key.number(place);
  }

  keyOf(query: object, lifts: boolean): string {
    try {
      this.any(query, lifts);
    } catch (error) {
      key.take();
      throw error;
    }
    return key.take();
  }
}

/** Takes out the operands that read no column, from the comparisons, INs and LIKEs of every filter. */
export function liftConstants(query: Query): Lifted {
  const writer = new KeyWriter();
  const shape = writer.keyOf(query, true);
  if (writer.hasNamedLambda) return { key: writer.keyOf(query, false), constants: [] };
  return { key: shape, constants: [...writer.places.keys()] };
}

/** For a SELECT with no named lambda, whose clauses many queries will share. Their keys then cost little. */
export function expectReuse(select: Select): Select {
  for (const clause of lastingClauses.flatMap((name) => (select[name] ? [select[name]] : [])))
    digests.set(clause, hash('sha256', new KeyWriter().keyOf(clause, false), 'binary'));
  return select;
}

/** Swaps nodes by their identity, wherever they are. All that holds none of them stays the same object. */
export function withConstants<Tree extends Query>(query: Tree, swaps: ReadonlyMap<Expr, Expr>): Tree {
  return mapDeep(query, { expr: (expr) => swaps.get(expr) ?? expr }) as Tree;
}
