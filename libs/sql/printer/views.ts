/** What follows the name in CREATE VIEW and CREATE DICTIONARY. */
import type { DictionaryAttribute, DictionaryClause, DictionaryDefinition, ViewDefinition } from '../ast-views.ts';
import { quoteIdentifier, quoteString } from '../quote.ts';
import { checked, printSettings, printType, printWord } from './literals.ts';
import { clause, printExpr, printQuery, printTableSource, words } from './queries.ts';
import { printTableDefinition } from './tables.ts';

export function printView({ query, definition, to, definer, security }: ViewDefinition): string {
  const { comment, ...table } = definition;
  return words(
    to && `TO ${printTableSource(to)}`,
    printTableDefinition(table),
    definer !== undefined && `DEFINER = ${quoteIdentifier(definer)}`,
    security && `SQL SECURITY ${security}`,
    comment !== undefined && `COMMENT ${quoteString(comment)}`,
    `AS ${printQuery(query)}`,
  );
}

function printAttribute({ name, type, default: otherwise, expression, flags }: DictionaryAttribute): string {
  return words(
    quoteIdentifier(name),
    printType(type),
    clause('DEFAULT', otherwise),
    clause('EXPRESSION', expression),
    ...flags,
  );
}

function printClause({ name, options }: DictionaryClause): string {
  return `${printWord(name)}(${options.map(([key, value]) => `${printWord(key)} ${printExpr(value)}`).join(' ')})`;
}

export function printDictionary(dictionary: DictionaryDefinition): string {
  const { attributes, keys, source, layout, lifetime, range, settings, comment } = dictionary;
  const seconds = (count: number) => checked(String(count), /^\d+$/);
  return words(
    `(${attributes.map(printAttribute).join(', ')})`,
    `PRIMARY KEY ${keys.map(quoteIdentifier).join(', ')}`,
    `SOURCE(${printClause(source)})`,
    lifetime && `LIFETIME(MIN ${seconds(lifetime.min)} MAX ${seconds(lifetime.max)})`,
    `LAYOUT(${printClause(layout)})`,
    range && `RANGE(MIN ${quoteIdentifier(range.min)} MAX ${quoteIdentifier(range.max)})`,
    settings.length > 0 && `SETTINGS(${printSettings(settings)})`,
    comment !== undefined && `COMMENT ${quoteString(comment)}`,
  );
}
