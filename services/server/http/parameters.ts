/** The parameters of a request, from its URL and from the fields of a form. */
import { QueryError } from '#common';

/** Names and values are byte strings. */
export type Parameters = ReadonlyMap<string, string>;

/** URLSearchParams would replace bytes that are not UTF-8. `unescape` is the decoder that gives a byte for a byte. */
const decode = (text: string) =>
  /[%+]/.test(text) ? unescape(text.replaceAll('+', ' ').replaceAll('%u', '%25u')) : text;

export function parseParameters(url: string): Parameters {
  const parameters = new Map<string, string>();
  for (const pair of url.includes('?') ? url.slice(url.indexOf('?') + 1).split('&') : []) {
    const at = pair.indexOf('=');
    if (at >= 0) parameters.set(decode(pair.slice(0, at)), decode(pair.slice(at + 1)));
    else if (pair !== '') parameters.set(decode(pair), '');
  }
  return parameters;
}

export const isSet = (parameters: Parameters, name: string) => /^(1|true)$/i.test(parameters.get(name) ?? '');

export function numberIn(parameters: Parameters, name: string): number | undefined {
  const text = parameters.get(name);
  if (text === undefined || /^\d{1,15}$/.test(text)) return text === undefined ? undefined : Number(text);
  throw new QueryError('BAD_ARGUMENTS', `The parameter ${name} takes a whole number`);
}
