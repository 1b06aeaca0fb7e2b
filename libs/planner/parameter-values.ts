/** Turns the text of a query parameter into the constant that ClickHouse makes of it. */
import { LRUCache } from 'lru-cache';
import { memoizeAsync, present, QueryError } from '#common';
import type { Kernel } from '#kernel';
import {
  call,
  type Expr,
  fromByteString,
  identifier,
  integerLiteral,
  limits,
  type Parameter,
  parseExpression,
  printExpr,
  printType,
  quoteString,
  stringLiteral,
  unescapeText,
} from '#sql';
import { unsetParameter } from './parameters.ts';
import { plainConstant, secondsPerDay, utcSeconds } from './plain-constants.ts';

const cast = (value: Expr, type: string) => call('_CAST', value, stringLiteral(type));

const plainStrings = /^(?=.{0,10000}$)\['[ -&(-[\]-~]*'(?:, ?'[ -&(-[\]-~]*')*\]$/;

function plainNumber(type: string, text: string, timeZone: string): bigint | undefined {
  if (/^U?Int\d+$/.test(type)) return /^(0|-?[1-9]\d{0,19})$/.test(text) ? BigInt(text) : undefined;
  if (type === 'DateTime' && /^[1-3]\d{9}$/.test(text)) return BigInt(text);
  const seconds = utcSeconds(text);
  if (type === 'Date' && text.length === 10) return seconds && seconds / secondsPerDay;
  return type === 'DateTime' && timeZone === 'UTC' ? seconds : undefined;
}

/** The values that dashboards change with every query, which should not cost a call to the kernel. */
function plainValue(type: string, text: string, timeZone = 'UTC'): Expr | undefined {
  if (type === 'String') return /[\t\n]|\\$/.test(text) ? undefined : stringLiteral(unescapeText(text));
  if (type === 'Array(String)') return plainStrings.test(text) ? cast(parseExpression(text), type) : undefined;
  const whole = plainNumber(type, text, timeZone);
  const value = whole === undefined ? undefined : cast(integerLiteral(whole), type);
  return value && plainConstant(value) && value;
}

/** Gives the times in a type that have no zone of their own the session's. */
function inTimeZone(type: string, zone: string): string {
  const times = /(['`])(?:\\.|[^\\])*?\1|\b(?:datetime64(?:\((\d+)\))?|datetime(?:32)?|timestamp)(?![\w(])/gi;
  return type.replace(times, (match, quote, scale = '3') => {
    if (quote) return match;
    return /64/.test(match) ? `DateTime64(${scale}, ${quoteString(zone)})` : `DateTime(${quoteString(zone)})`;
  });
}

export class ParameterValues {
  readonly #kernel: Kernel;
  readonly #cache = new LRUCache<string, Promise<Expr>>({
    maxSize: 4 << 20,
    sizeCalculation: (_, key) => key.length + 256,
  });

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
  }

  async constantOf({ name, type }: Parameter, text: string | undefined, timeZone: string | undefined): Promise<Expr> {
    if (text === undefined) throw unsetParameter(name);
    const shownName = fromByteString(name);
    if (type === 'Identifier') {
      if (text !== '') return identifier(text);
      throw new QueryError(
        'BAD_QUERY_PARAMETER',
        `Empty Identifier part after parameter \`${shownName}\` substitution`,
      );
    }
    try {
      const read = () => this.#read(type, text, timeZone);
      return (
        plainValue(type, text, timeZone) ??
        (await memoizeAsync(this.#cache, JSON.stringify([type, timeZone, text]), read))
      );
    } catch (error) {
      if (!(error instanceof QueryError)) throw error;
      throw error.reworded(error.message.replace("query parameter 'value'", () => `query parameter '${shownName}'`));
    }
  }

  /** The kernel reads the text as a parameter of its own, and shows the constant that it got. */
  async #read(type: string, text: string, timeZone: string | undefined): Promise<Expr> {
    const spelled = timeZone ? inTimeZone(printType(type), timeZone) : printType(type);
    const rows = await (await this.#kernel.process()).rows(
      `SET param_value = ${quoteString(text)}; EXPLAIN SYNTAX oneline = 1 SELECT {value:${spelled}}; SET param_value = ''`,
    );
    const constant = present(/^SELECT (.*) FROM system\.one$/s.exec(rows.join('\n'))?.[1]);
    const isText = constant.startsWith("'");
    const isLong = constant.length > limits.queryBytesMax;
    // The text is now known to be valid. The constant may be too long to parse again, or hold a time near 1970.
    if (/^(Array|Map|Tuple)\(/.test(type) && (isLong || /DateTime64/i.test(type)))
      return cast(stringLiteral(text), type);
    if (isLong) return isText ? stringLiteral(unescapeText(text)) : cast(stringLiteral(unescapeText(text)), type);
    const value = parseExpression(constant);
    if (value.kind !== 'call') return value;
    const field = present(value.args[0]);
    // As text, the few digits of a time near 1970 would be taken for a date, or refused.
    const isEarly = /^(Nullable\()?DateTime64/i.test(type) && /^'-?\d{1,8}[.']/.test(printExpr(field));
    return cast(isEarly ? call('toDecimal128', field, integerLiteral(9)) : field, type);
  }
}
