/** Writes small fields as byte strings, which join cheaply. */

export function varint(value: number): string {
  return value < 128
    ? String.fromCharCode(value)
    : String.fromCharCode((value % 128) + 128) + varint(Math.floor(value / 128));
}

export const sized = (text: string) => varint(text.length) + text;

export function int32(value: number): string {
  return String.fromCharCode(value & 255, (value >> 8) & 255, (value >> 16) & 255, value >>> 24);
}

export const bytesOf = (text: string) => Buffer.from(text, 'latin1');
