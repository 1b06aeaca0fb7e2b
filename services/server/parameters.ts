/** Puts the values of query parameters into a statement, and into the rows after VALUES. */
import { peek } from '#common';
import { findSetting, mapParameters, type ParameterValues, parametersIn } from '#planner';
import { checkTreeLimits, type Expr, parseExpression, printExpr, type Setting, type Statement } from '#sql';
import type { InsertData } from './insert-data.ts';

export interface GivenParameters {
  readonly texts: ReadonlyMap<string, string>;
  readonly values: ParameterValues;
  /** Those of the session and the request. The statement's own come too late to bear on a value. */
  readonly settings: readonly Setting[];
}

async function substituted<Tree extends object>(tree: Tree, given: GivenParameters): Promise<Tree> {
  const timeZone = findSetting(given.settings, 'session_timezone');
  const constants: Expr[] = [];
  for (const parameter of parametersIn(tree))
    constants.push(await given.values.constantOf(parameter, given.texts.get(parameter.name), timeZone));
  if (constants.length === 0) return tree;
  let next = 0;
  // Each place gets a node of its own, since shapes tell constants by their identity.
  const result = mapParameters(tree, (parameter) => ({ ...(constants[next++] ?? parameter) }));
  checkTreeLimits(result);
  return result;
}

/** Those in a view's query are the view's own, which each reader gives. */
export async function withParameters(statement: Statement, given: GivenParameters): Promise<Statement> {
  return statement.kind === 'createView' ? statement : substituted(statement, given);
}

const valuesBytesMax = 1 << 20;
/** An unclosed one runs to the end, or each of its escaped quotes would start another search. */
const quoted = String.raw`'[^'\\]*(?:\\.[^'\\]*)*(?:'|\\?$)`;
/** Strings and comments are matched only to be passed over. */
const parameterOrText = new RegExp(
  String.raw`${quoted}|--[^\n]*|/\*.*?(?:\*/|$)|\{\s*(\w+)\s*:(?:[^{}']|${quoted})*\}`,
  'gs',
);

const mapKey = /^(\d.*|null|true|false|inf|nan)$/i;

async function substitutedRows(text: string, given: GivenParameters): Promise<string> {
  const found = [...text.matchAll(parameterOrText)].filter(([, name]) => name && !mapKey.test(name));
  const constants = await substituted(
    found.map(([written]) => parseExpression(written)),
    given,
  );
  const byPosition = new Map(found.map(({ index }, order) => [index, constants[order]]));
  return text.replace(parameterOrText, (written, _, index) => {
    const constant = byPosition.get(index);
    return constant ? printExpr(constant) : written;
  });
}

/** Longer data is left as it is, and the write worker refuses any parameter in it. */
export function dataWithParameters(statement: Statement, data: InsertData, given: GivenParameters): InsertData {
  const isValues =
    statement.kind === 'insert' && statement.source.kind === 'data' && /^values$/i.test(statement.source.format);
  if (!isValues || given.texts.size === 0 || data.announce) return data;
  return (async function* () {
    const { head, rest, ended } = await peek(data, valuesBytesMax);
    yield ended ? Buffer.from(await substitutedRows(head.toString('latin1'), given), 'latin1') : head;
    yield* rest;
  })();
}
