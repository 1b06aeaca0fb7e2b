/** The values of types whose text says little about how they are held. */
import { type ScalarType, uuidBytes } from './types.ts';

export function withoutPadding(bytes: string): string {
  let end = bytes.length;
  while (end > 0 && bytes[end - 1] === '\0') end--;
  return bytes.slice(0, end);
}

/** A UUID is held with its bytes reversed, so that it sorts as a string does. */
export const isHeldReversed = ({ name }: ScalarType) => name === 'UUID';
const inOrder = (type: ScalarType, bytes: string) => (isHeldReversed(type) ? [...bytes].reverse().join('') : bytes);

/** For a type with a width: between its bytes in the Native format and its value. */
export const fixedValue = (type: ScalarType, bytes: string) => withoutPadding(inOrder(type, bytes));
export const fixedBytes = (type: ScalarType, value: string) => inOrder(type, value.padEnd(type.width, '\0'));

/** ClickHouse sorts by the second half of the text first. */
const halvesSwapped = (hex: string) => hex.slice(uuidBytes) + hex.slice(0, uuidBytes);

export function uuidText(value: string): string {
  const hex = halvesSwapped(Buffer.from(value.padEnd(uuidBytes, '\0'), 'latin1').toString('hex'));
  return hex.replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

/** Undefined unless it is written in the usual way. */
export function uuidValue(text: string): string | undefined {
  if (!/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(text)) return undefined;
  return withoutPadding(Buffer.from(halvesSwapped(text.replaceAll('-', '')), 'hex').toString('latin1'));
}

/** An Enum's values by their names. Undefined for another type, and if a name has an escape in it. */
export function enumMembers({ name }: ScalarType): ReadonlyMap<string, bigint> | undefined {
  if (!name.startsWith('Enum') || name.includes('\\')) return undefined;
  return new Map([...name.matchAll(/'([^']*)' = (-?\d+)/g)].map(([, text = '', value = '']) => [text, BigInt(value)]));
}
