/** The functions of a string that we compute for each entry of its dictionary, without the kernel. */
import type { ScalarType } from '#kernel';
import { escapedInPattern, likeFunction } from './patterns.ts';
import { operation, type Term } from './plan.ts';

const asPattern: Readonly<Record<string, (text: string) => string>> = {
  like: (text) => text,
  notLike: (text) => text,
  startsWith: (text) => `${escapedInPattern(text)}%`,
  endsWith: (text) => `%${escapedInPattern(text)}`,
};

export const stringFunctions = [...Object.keys(asPattern), 'length', 'position', 'empty', 'notEmpty'];

/** Whether its codes are those of a dictionary in the heap. */
export const hasEntries = ({ kind, type }: Term) => (kind === 'input' || kind === 'lookup') && type.family === 'string';

export function stringOperation(name: string, type: ScalarType, [value, ...rest]: readonly Term[]): Term | undefined {
  if (!value || !hasEntries(value) || value.type.width) return undefined;
  const text = (constant: string): Term => ({ kind: 'constant', type: value.type, value: constant });
  if (rest.length === 0) {
    if (name === 'length') return operation(name, type, [value]);
    return operation(name === 'empty' ? 'equals' : 'notEquals', type, [value, text('')]);
  }
  const [other] = rest;
  if (rest.length > 1 || other?.kind !== 'constant' || other.type.name !== 'String' || typeof other.value !== 'string')
    return undefined;
  if (name === 'position') return other.value === '' ? undefined : operation(name, type, [value, other]);
  const pattern = asPattern[name]?.(other.value);
  if (pattern === undefined || !likeFunction(pattern)) return undefined;
  const matches = operation('matches', type, [value, text(pattern)]);
  return name === 'notLike' ? operation('not', type, [matches]) : matches;
}
