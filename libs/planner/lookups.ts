/** Dictionaries and Join tables, as what a worker must load before a query can call `dictGet` or `joinGet`. */
import { createHash } from 'node:crypto';
import type { Snapshot, Table } from '#catalog';
import { present, QueryError } from '#common';
import { internalPrefix } from '#kernel';
import { definitionOf, type Lookup, localDatabase, lookupRows, tableScan } from '#parts';
import {
  type DictionaryDefinition,
  type Expr,
  identifier,
  integerLiteral,
  parseExpression,
  parseStatement,
  printDictionary,
  printQuery,
  printTableDefinition,
  type Query,
  quoteIdentifier,
  stringLiteral,
} from '#sql';
import { mayReadClock } from './clock.ts';
import { named, readableColumns } from './conform.ts';
import { visitDeep } from './deep.ts';
import { nameIn } from './name-arguments.ts';
import { qualifyNames } from './qualify.ts';
import { dictionaryOf } from './stored-views.ts';

function sourceOption({ source }: DictionaryDefinition, ...keys: string[]): string | undefined {
  const value = source.options.findLast(([key]) => keys.includes(key))?.[1];
  return (value && nameIn(value, '')) || undefined;
}

/** EXPRESSION takes its SQL in a string too. */
const asExpression = (expr: Expr) =>
  expr.kind === 'literal' && expr.type === 'string' ? parseExpression(expr.value) : expr;

/** The query that gives a dictionary its rows. `own` is its database. */
export function dictionaryQuery(dictionary: DictionaryDefinition, snapshot: Snapshot, own: string): Query {
  const database = sourceOption(dictionary, 'DB', 'DATABASE') ?? own;
  const [table, where, text] = ['TABLE', 'WHERE', 'QUERY'].map((key) => sourceOption(dictionary, key));
  if (table !== undefined && text === undefined) {
    const columns = dictionary.attributes.map(({ name, expression }) =>
      expression ? named(asExpression(expression), name) : identifier(name),
    );
    const from = { source: { kind: 'table', name: table } } as const;
    const filter = where !== undefined && { where: parseExpression(where) };
    return qualifyNames({ kind: 'select', columns, from, ...filter }, { snapshot, database });
  }
  const statement = text !== undefined && table === undefined && where === undefined ? parseStatement(text) : undefined;
  if (statement?.kind === 'query') return qualifyNames(statement.query, { snapshot, database });
  throw new QueryError('BAD_ARGUMENTS', 'The source of a dictionary needs either TABLE, or a SELECT in QUERY');
}

/** The source is gone once the dictionary is loaded, so a layout that would ask it for each key is held whole. */
const lazyLayout = /^(COMPLEX_KEY_)?((SSD_)?CACHE|DIRECT)$/;

/** What follows the name in the kernel's CREATE DICTIONARY, in `database`. */
export function kernelDictionary(dictionary: DictionaryDefinition, database: string, name: string): string {
  const { attributes, keys, layout, range } = dictionary;
  const rows = lookupRows(name);
  // ClickHouse takes the columns of a QUERY by position, and those of a TABLE by name.
  const origin: [string, Expr] =
    sourceOption(dictionary, 'QUERY') === undefined
      ? ['TABLE', stringLiteral(rows)]
      : ['QUERY', stringLiteral(`SELECT * FROM ${database}.${quoteIdentifier(rows)}`)];
  const isLazy = lazyLayout.test(layout.name);
  return printDictionary({
    attributes: attributes.map(({ expression, ...attribute }) => attribute),
    keys,
    source: { name: 'CLICKHOUSE', options: [['DB', stringLiteral(database)], origin] },
    layout: isLazy ? { name: layout.name.replace(lazyLayout, '$1HASHED'), options: [] } : layout,
    lifetime: { min: 0, max: 0 },
    range,
    settings: [],
  });
}

export interface BoundSource {
  readonly query: Query;
  readonly reads: readonly { readonly table: Table }[];
  readonly lookups: readonly Lookup[];
}

/** What its rows depend on. A source that reads the clock is read again once its LIFETIME has passed. */
function stateOf(table: Table, { query, reads, lookups }: BoundSource): string {
  let readsClock = false;
  visitDeep(query, {
    expr: (expr) => {
      readsClock ||= mayReadClock(expr);
    },
  });
  const lifetimeMs = 1000 * (dictionaryOf(table.schema)?.lifetime?.max || 1);
  // A transaction's own view has a negative version, which another server's could share.
  const contents = reads.map(({ table: { dataVersion, parts } }) =>
    dataVersion < 0 ? parts.map(({ id }) => id) : dataVersion,
  );
  const state = [localDatabase(table), printQuery(query), contents, lookups.map(({ database }) => database)];
  return JSON.stringify([...state, readsClock && Math.floor(Date.now() / lifetimeMs)]);
}

export function lookupOf(table: Table, snapshot: Snapshot, bind: (query: Query) => BoundSource): Lookup {
  const { id, database: own, schema } = table;
  // The kernel cuts a dictionary's full name at its dots.
  const name = table.name.replace(/[.`]/g, '_');
  const dictionary = dictionaryOf(schema);
  const columns = readableColumns(schema).map(({ name, type }) => ({ name, type }));
  const bound = bind(
    dictionary
      ? dictionaryQuery(dictionary, snapshot, own)
      : {
          kind: 'select',
          columns: columns.map((column) => identifier(column.name)),
          from: { source: { kind: 'table', database: own, name: table.name } },
        },
  );
  const digest = createHash('sha256').update(stateOf(table, bound)).digest('hex');
  const database = `${internalPrefix}lookup_${digest.slice(0, 32)}`;
  const tables = [...new Set(bound.reads.map((read) => read.table))].map((it) => tableScan(it, it.parts));
  const source = { query: bound.query, tables, lookups: bound.lookups, settings: [] };
  if (dictionary) {
    return { id, kind: 'dictionary', database, name, definition: kernelDictionary(dictionary, database, name), source };
  }
  const engine = present(definitionOf(schema).engine);
  const useNulls = definitionOf(schema).settings.filter((setting) => setting.name === 'join_use_nulls');
  const settings = [{ name: 'persistent', value: integerLiteral(0) }, ...useNulls];
  const definition = printTableDefinition({ columns, indexes: [], constraints: [], engine, settings });
  return { id, kind: 'join', database, name, definition, source };
}
