/** The constants that a plan leaves open, so that it serves every query of its shape. */
import { present } from '#common';
import type { ScalarType } from '#kernel';
import { atTimeThroughout, type Constants, isPlainMember, listItems } from '#planner';
import type { Expr } from '#sql';
import type { EntryFunction } from '../columns/entry-tables.ts';
import { exactInDouble } from '../compile/ir.ts';
import { likeFunction } from './patterns.ts';

/** In the units of what it is compared with. */
export type Argument = bigint | number | string | EntryFunction;

/** How one of a query's constants becomes the next of its plan's arguments. */
export interface Opening {
  /** Its place among the constants. */
  readonly constant: number;
  /** Of what it is compared with. */
  readonly type: ScalarType;
  /** `items` gives an argument for each item of a list, and `set` one function for them all. */
  readonly form: 'value' | 'float' | 'items' | 'set' | 'pattern';
}

export interface Evaluation {
  readonly constants: Constants;
  readonly nowMs: number;
}

/** A longer list is cheaper as a lookup. */
export const listItemsMax = 16;

/** Lists are filled up to a power of two, so that few plans serve all lengths. Zero for one that is too long. */
export function listWidth(list: Expr): number {
  const { length } = listItems(list);
  return length > listItemsMax ? 0 : 2 ** Math.ceil(Math.log2(length));
}

/** Tells apart the constants that no one plan can take. */
export function classOf(constant: Expr): string | number {
  return constant.kind === 'literal' && constant.type === 'float' ? 'f' : listWidth(constant);
}

async function compared(expr: Expr, { type, form }: Opening, { constants, nowMs }: Evaluation) {
  const constant = await constants.evaluate(atTimeThroughout(expr, nowMs));
  const isItem = form === 'items' || form === 'set';
  return isItem && !isPlainMember(constant.type, type) ? undefined : constants.comparedValue(constant, type);
}

/** Undefined if the opening does not fit this constant. Declines if the constant has no value. */
export async function argumentsFor(
  expr: Expr,
  opening: Opening,
  evaluation: Evaluation,
): Promise<Argument[] | undefined> {
  const { form, type } = opening;
  if (form === 'items' || form === 'set') {
    const items: (bigint | number | string)[] = [];
    for (const item of listItems(expr)) {
      const value = await compared(item, opening, evaluation);
      if (value === undefined) return undefined;
      items.push(value);
    }
    if (items.length === 0) return undefined;
    if (form === 'set') return [{ kind: 'member', texts: items as string[] }];
    for (const width = listWidth(expr); items.length < width; ) items.push(present(items[0]));
    return items;
  }
  const value = await compared(expr, opening, evaluation);
  if (value === undefined) return undefined;
  if (form === 'pattern') {
    const matcher = likeFunction(value as string);
    return matcher && [matcher];
  }
  if (typeof value === 'number') return form === 'float' ? [value] : undefined;
  if (form === 'value') return [value];
  const isExact = type.family === 'float' && (value as bigint) >= -exactInDouble && (value as bigint) <= exactInDouble;
  return isExact ? [Number(value)] : undefined;
}
