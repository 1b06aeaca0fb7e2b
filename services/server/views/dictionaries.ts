/** CREATE DICTIONARY. */
import { QueryError } from '#common';
import { scratchDatabase } from '#parts';
import { checkStandalone, dictionaryQuery, kernelDictionary, nameIn } from '#planner';
import {
  asOperators,
  type DictionaryClause,
  type DictionaryDefinition,
  type Expr,
  fromByteString,
  integerLiteral,
  printDictionary,
  quoteIdentifier,
  stringLiteral,
  type ViewStatement,
} from '#sql';
import type { Context, Outcome } from '../context.ts';
import { create } from '../statements/tables.ts';
import { formatted, schemaOfColumns } from './view-schema.ts';

const textOptions = /^(DB|DATABASE|TABLE|WHERE|QUERY|USER|INVALIDATE_QUERY|UPDATE_FIELD)$/;
/** They say how to connect, or how to notice a change. Nothing connects, and every change is seen. */
const numberOptions = /^(PORT|SECURE|UPDATE_LAG)$/;
/** They bear only on how it loads. */
const neutralSettings =
  /^(max_threads|max_block_size|max_result_(bytes|rows)|dictionary_use_async_executor|check_dictionary_primary_key)$/;

const unsupported = (what: string) => new QueryError('NOT_IMPLEMENTED', `${what} is not supported`);

function checkedOption(key: string, value: Expr, database: string): Expr {
  if (key === 'PASSWORD') return stringLiteral('[HIDDEN]');
  if (textOptions.test(key)) return stringLiteral(nameIn(value, database));
  if (numberOptions.test(key)) return value.kind === 'literal' ? value : integerLiteral(9000);
  if (key !== 'HOST') throw unsupported(`The option ${key} of a dictionary's source`);
  const host = value.kind === 'call' && /^hostname$/i.test(value.name) ? 'localhost' : nameIn(value, database);
  if (/^(localhost|127\.0\.0\.1|::1)$/.test(host)) return stringLiteral(host);
  throw unsupported(`A dictionary over another host (${fromByteString(host)})`);
}

/** The options of a layout that the kernel sees name no file. */
function checkLayout({ name, options }: DictionaryClause): void {
  const other = options.find(
    ([key, value]) => value.kind !== 'literal' || (value.type === 'string' && key !== 'RANGE_LOOKUP_STRATEGY'),
  );
  if (other && !name.includes('CACHE')) throw unsupported(`The option ${other[0]} of a dictionary's layout`);
}

function checked(given: DictionaryDefinition, { kernel, database }: Context): DictionaryDefinition {
  const { attributes, source, layout, lifetime, settings } = given;
  checkLayout(layout);
  if (!lifetime && !/DIRECT$/.test(layout.name))
    throw new QueryError('INCORRECT_DICTIONARY_DEFINITION', 'Cannot create dictionary with empty lifetime');
  const meaningful = settings.find(({ name }) => !neutralSettings.test(name));
  if (meaningful) throw unsupported(`The setting ${fromByteString(meaningful.name)} of a dictionary`);
  return {
    ...given,
    attributes: attributes.map(({ default: otherwise, expression, ...attribute }) => ({
      ...attribute,
      default: otherwise && asOperators(checkStandalone(otherwise, kernel.vocabulary)),
      expression: expression && asOperators(expression),
    })),
    source: { ...source, options: source.options.map(([key, value]) => [key, checkedOption(key, value, database)]) },
  };
}

/** Has the kernel check the definition and spell out its types. It loads nothing until it is asked for a key. */
async function triedColumns(dictionary: DictionaryDefinition, { kernel }: Context) {
  const process = await kernel.process();
  const database = scratchDatabase('trial');
  try {
    const rows = await process.rows(
      `CREATE DATABASE ${database} ENGINE = Memory;
       CREATE DICTIONARY ${database}.${quoteIdentifier('x')} ${kernelDictionary(dictionary, database, 'x')};
       SELECT name, type FROM system.columns WHERE database = '${database}' ORDER BY position`,
    );
    return rows.map(([name = '', type]) => ({ name, type }));
  } finally {
    process.run(`DROP DATABASE IF EXISTS ${database} SYNC`).catch(() => undefined);
  }
}

export function createDictionary(
  statement: ViewStatement & { kind: 'createDictionary' },
  context: Context,
): Promise<Outcome> {
  return create(context, statement, async () => {
    const dictionary = checked(statement.dictionary, context);
    // Its tables need not exist yet, but its text must parse.
    dictionaryQuery(dictionary, context.snapshot, context.database);
    const schema = schemaOfColumns(await triedColumns(dictionary, context), dictionary.comment);
    const text = await formatted('dictionary', printDictionary(dictionary), context);
    return { schema: { ...schema, kind: 'dictionary', statement: text } };
  });
}
