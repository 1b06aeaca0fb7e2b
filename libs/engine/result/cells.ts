/** Values as text, byte for byte as the kernel writes them. */
import { enumMembers, fixedBytes, type Scalar, type ScalarType, uuidText } from '#kernel';
import { decline } from '#planner';

export interface Syntax {
  readonly null: string;
  readonly isJson?: true;
  /** What stands around a text that needs no escapes. */
  readonly mark: string;
  quote(text: string): string;
}

export type CellWriter = (value: Scalar) => string;

const escapes: Readonly<Record<string, string>> = {
  '\b': '\\b',
  '\f': '\\f',
  '\n': '\\n',
  '\r': '\\r',
  '\t': '\\t',
  '\0': '\\0',
};

export const tsv: Syntax = {
  null: '\\N',
  mark: '',
  quote: (text) => text.replace(/[\b\f\n\r\t\0'\\]/g, (char) => escapes[char] ?? `\\${char}`),
};
export const csv: Syntax = { null: '\\N', mark: '"', quote: (text) => `"${text.replaceAll('"', '""')}"` };
export const json: Syntax = {
  null: 'null',
  isJson: true,
  mark: '"',
  quote: (text) =>
    JSON.stringify(text).replace(/\\u00..|\\.|\/|\xe2\x80[\xa8\xa9]/g, (match) => {
      if (match[0] === '\\') return match.length > 2 ? `\\u${match.slice(2).toUpperCase()}` : match;
      return match === '/' ? '\\/' : match.endsWith('\xa8') ? '\\u2028' : '\\u2029';
    }),
};

const plainText = /^[\w .:-]*$/;

function floatText(value: number): string {
  if (value === 0) return Object.is(value, -0) ? '-0' : '0';
  if (Math.abs(value) < 1e21) return `${value}`;
  if (Number.isFinite(value)) return `${value}`.replace('e+', 'e');
  return Number.isNaN(value) ? 'nan' : value > 0 ? 'inf' : '-inf';
}

export function decimalText(value: Scalar, scale: number): string {
  const signed = `${value}`;
  const sign = signed[0] === '-' ? '-' : '';
  const digits = signed.slice(sign.length).padStart(scale + 1, '0');
  const fraction = digits.slice(digits.length - scale).replace(/0+$/, '');
  return `${sign}${digits.slice(0, digits.length - scale)}${fraction && '.'}${fraction}`;
}

/** One for each day that a Date can hold, filled in as they are met. */
const dayTexts = new Array<string | undefined>(2 ** 16).fill(undefined);
const twoDigits = Array.from({ length: 60 }, (_, number) => String(number).padStart(2, '0'));

function dayText(day: number): string {
  dayTexts[day] ??= new Date(86_400_000 * day).toISOString().slice(0, 10);
  return dayTexts[day];
}

function timeText(seconds: number): string {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  return `${dayText(Math.floor(hours / 24))} ${twoDigits[hours % 24]}:${twoDigits[minutes % 60]}:${twoDigits[seconds % 60]}`;
}

/** ClickHouse bends the times outside these years. */
const farSeconds = { min: Date.UTC(1900, 0) / 1000, end: Date.UTC(2300, 0) / 1000 };

function farTimeText(seconds: number): string {
  if (seconds < farSeconds.min || seconds >= farSeconds.end) decline('a time is out of range');
  return new Date(1000 * seconds).toISOString().slice(0, 19).replace('T', ' ');
}

function preciseTimeText(ticks: bigint, scale: number): string {
  const unit = 10n ** BigInt(scale);
  const fraction = ((ticks % unit) + unit) % unit;
  const whole = farTimeText(Number((ticks - fraction) / unit));
  return scale > 0 ? `${whole}.${String(fraction).padStart(scale, '0')}` : whole;
}

/** Undefined for a type that is left to the kernel. The writer takes no NULL. */
export function cellWriter(type: ScalarType, syntax: Syntax, quotesWideIntegers: boolean): CellWriter | undefined {
  const { mark, isJson } = syntax;
  if (type.name === 'Bool') return (value) => String(Number(value) !== 0);
  if (type.family === 'integer')
    return isJson && quotesWideIntegers && type.storage.endsWith('64')
      ? (value) => `"${value}"`
      : (value) => `${value}`;
  if (type.family === 'decimal') return (value) => decimalText(value, type.scale);
  if (type.name === 'Float64')
    return (value) => (isJson && !Number.isFinite(value) ? 'null' : floatText(value as number));
  const quoted = (text: string) => (plainText.test(text) ? mark + text + mark : syntax.quote(text));
  if (type.name === 'String') return quoted as CellWriter;
  if (type.name === 'UUID') return (value) => mark + uuidText(value as string) + mark;
  if (type.width) return (value) => quoted(fixedBytes(type, value as string));
  const members = enumMembers(type);
  if (members) {
    const texts = new Map([...members].map(([text, value]) => [Number(value), quoted(text)]));
    return (value) => texts.get(Number(value)) ?? decline('an Enum has a value without a name');
  }
  if (type.name === 'Date') return (value) => mark + dayText(Number(value)) + mark;
  if (type.name === 'Date32') return (value) => mark + farTimeText(86_400 * Number(value)).slice(0, 10) + mark;
  if (type.family !== 'dateTime' || !type.utc) return undefined;
  if (type.storage === 'u32') return (value) => mark + timeText(Number(value)) + mark;
  return (value) => mark + preciseTimeText(BigInt(value as number), type.scale) + mark;
}
