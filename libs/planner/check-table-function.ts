import { QueryError } from '#common';
import type { Vocabulary } from '#kernel';
import { type Expr, fromByteString, stringLiteral, type TableFunction } from '#sql';
import { allowedFormat, refusal, tableFunctions } from './allow-lists.ts';

/** The kernel parses a structure as column definitions, and evaluates the expressions that these words bring. */
const expressionKeyword = /(?<![a-z_])(DEFAULT|MATERIALIZED|ALIAS|EPHEMERAL|TTL|CODEC|STATISTICS|SETTINGS)(?![a-z_])/i;
/** A column that is merely named so: the word opens a definition. */
const openingName = /(^|,)\s*(\w+|`\w+`|"\w+")\s/g;

function textOf(argument: Expr | undefined, what: string): string {
  if (argument?.kind === 'literal' && argument.type === 'string') return argument.value;
  throw new QueryError('BAD_ARGUMENTS', `The ${what} of a table function must be a string literal`);
}

function checkStructure(argument: Expr | undefined): void {
  const text = textOf(argument, 'structure');
  // A comma inside a comment opens no definition.
  const hasComment = /--|\/[/*]|#/.test(text);
  if (expressionKeyword.test(hasComment ? text : text.replace(openingName, '$1 '))) {
    throw refusal('An expression in the structure of a table function');
  }
}

/** Checks a table function's name, and the arguments that the kernel reads as more than values. Returns its arguments. */
export function checkTableFunction({ name, args }: TableFunction, vocabulary: Vocabulary): readonly Expr[] {
  const lowerName = name.toLowerCase();
  if (!tableFunctions.has(lowerName)) throw refusal(`Table function ${fromByteString(name)}`);
  const [first, second] = args;
  if (first === undefined) return args;
  switch (lowerName) {
    case 'format': {
      const format = first.kind === 'identifier' ? first.path.join('.') : textOf(first, 'format');
      if (args.length > 2) checkStructure(second);
      // As a bare word, the format's name could be an alias of another.
      return args.with(0, stringLiteral(allowedFormat(vocabulary, format, 'input').name));
    }
    case 'values':
      if (args.length > 1 && !isPlainValue(first)) checkStructure(first);
      break;
    case 'generaterandom':
    case 'null':
      if (!isPlainValue(first)) checkStructure(first);
      break;
  }
  return args;
}

/** Certain not to evaluate to a string. */
function isPlainValue(expr: Expr): boolean {
  if (expr.kind === 'literal') return expr.type !== 'string';
  return expr.kind === 'call' && (expr.name === 'tuple' || expr.name === 'array');
}
