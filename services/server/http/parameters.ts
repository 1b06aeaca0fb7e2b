/** The parameters of a request, from its URL and from the fields of a form. */
import { QueryError } from '#common';

/** Names and values are byte strings. */
export type Parameters = ReadonlyMap<string, string>;

/** URLSearchParams would replace bytes that are not UTF-8. */
export function parseParameters(url: string): Parameters {
  const decode = (text: string) =>
    text.replace(/\+|%[\da-f]{2}/gi, (code) =>
      code === '+' ? ' ' : String.fromCharCode(Number.parseInt(code.slice(1), 16)),
    );
  const pairs = url.includes('?') ? url.slice(url.indexOf('?') + 1).split('&') : [];
  return new Map(
    pairs.filter(Boolean).map((pair) => {
      const [name = '', ...value] = pair.split('=');
      return [decode(name), decode(value.join('='))];
    }),
  );
}

export const isSet = (parameters: Parameters, name: string) => /^(1|true)$/i.test(parameters.get(name) ?? '');

export function numberIn(parameters: Parameters, name: string): number | undefined {
  const text = parameters.get(name);
  if (text === undefined || /^\d{1,15}$/.test(text)) return text === undefined ? undefined : Number(text);
  throw new QueryError('BAD_ARGUMENTS', `The parameter ${name} takes a whole number`);
}
