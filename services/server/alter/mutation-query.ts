/** What UPDATE, DELETE, CLEAR and MATERIALIZE make of a part's rows, as a query. */
import type { Column, Part, TableSchema } from '#catalog';
import { QueryError } from '#common';
import {
  columnsNamed,
  definitionOf,
  keyColumns,
  lacksColumn,
  lacksIndex,
  namesIn,
  nestOf,
  storedColumns,
} from '#parts';
import {
  call,
  childrenOf,
  type Expr,
  fromByteString,
  identifier,
  type MutationCommand,
  mapCommand,
  stringLiteral,
} from '#sql';

export interface MutationQuery {
  /** The rows that it changes. Parts without one are left alone. */
  readonly matches?: Expr;
  affects(part: Part): boolean;
  /** The new value of each column that is not computed from its default. */
  readonly values: ReadonlyMap<string, Expr>;
  readonly keeps?: Expr;
}

const originOf = (schema: TableSchema, name: string) =>
  definitionOf(schema).columns.find((it) => it.name === name)?.default;

function requireColumn(schema: TableSchema, name: string): Column {
  const column = storedColumns(schema).find((it) => it.name === name);
  if (column) return column;
  throw new QueryError('NO_SUCH_COLUMN_IN_TABLE', `There is no column ${fromByteString(name)} in the table`);
}

function inputsOf(schema: TableSchema, name: string): string[] {
  const expr = originOf(schema, name)?.expr;
  return expr ? [...columnsNamed(schema, namesIn(expr))] : [];
}

const readsEphemeral = (schema: TableSchema, name: string) =>
  inputsOf(schema, name).some((it) => originOf(schema, it)?.kind === 'EPHEMERAL');

/** The changed columns, and the MATERIALIZED ones that follow from them. None may be in a key. */
function withDependents(schema: TableSchema, changed: readonly string[]): Set<string> {
  const all = new Set(changed);
  const keys = keyColumns(schema);
  for (const name of all) {
    if (keys.has(name))
      throw new QueryError('CANNOT_UPDATE_COLUMN', `Cannot change the key column ${fromByteString(name)}`);
    for (const column of definitionOf(schema).columns) {
      if (column.default?.kind !== 'MATERIALIZED') continue;
      if (inputsOf(schema, column.name).includes(name) && !readsEphemeral(schema, column.name)) all.add(column.name);
    }
  }
  return all;
}

function valuesApartFrom(schema: TableSchema, computed: ReadonlySet<string> = new Set()): Map<string, Expr> {
  return new Map(storedColumns(schema).flatMap(({ name }) => (computed.has(name) ? [] : [[name, identifier(name)]])));
}

function ofElement(command: MutationCommand & { kind: 'clear' | 'materialize' }, schema: TableSchema): MutationQuery {
  const { kind, element, name, isOptional } = command;
  const { columns, indexes, projections = [] } = definitionOf(schema);
  const candidates = element === 'COLUMN' ? columns : element === 'INDEX' ? indexes : projections;
  const names = candidates.flatMap((it) =>
    it.name === name || (element === 'COLUMN' && nestOf(it.name) === name) ? it.name : [],
  );
  if (names.length === 0 && !isOptional) {
    const code = element === 'COLUMN' ? 'NOT_FOUND_COLUMN_IN_BLOCK' : 'BAD_ARGUMENTS';
    throw new QueryError(code, `There is no ${element.toLowerCase()} ${fromByteString(name)} in the table`);
  }
  if (element !== 'COLUMN' || names.length === 0) {
    // A merge that folds rows can leave a projection out, and the catalog does not learn of that.
    const isMissing = (part: Part) => (element === 'INDEX' ? lacksIndex(part, schema, name) : true);
    return {
      affects: (part) => kind === 'materialize' && names.length > 0 && isMissing(part),
      values: valuesApartFrom(schema),
    };
  }
  const stored = names.map((it) => requireColumn(schema, it));
  if (kind === 'materialize' && !originOf(schema, name)) {
    throw new QueryError('BAD_ARGUMENTS', `Column ${fromByteString(name)} has no default to materialize`);
  }
  if (kind === 'materialize' && readsEphemeral(schema, name)) {
    throw new QueryError(
      'BAD_ARGUMENTS',
      `Column ${fromByteString(name)} is computed from an EPHEMERAL one, whose values are gone`,
    );
  }
  // Values that were inserted are not replaced by a DEFAULT.
  const isTotal = kind === 'clear' || originOf(schema, name)?.kind === 'MATERIALIZED';
  return {
    affects: (part) => isTotal || stored.some((column) => lacksColumn(part, column)),
    values: valuesApartFrom(schema, withDependents(schema, names)),
  };
}

/** These would multiply or lose rows, or change a column that is only being copied. */
function checkInMutation(expr: Expr, schema: TableSchema): Expr {
  if (expr.kind === 'alias' && schema.columns.some(({ name }) => [name, nestOf(name)].includes(expr.name))) {
    throw new QueryError(
      'BAD_ARGUMENTS',
      `An alias in a mutation cannot have the name of the column ${fromByteString(expr.name)}`,
    );
  }
  if (expr.kind === 'call' && (/^(arrayJoin|unnest)$/i.test(expr.name) || expr.over !== undefined)) {
    throw new QueryError(
      'UNEXPECTED_EXPRESSION',
      `${expr.over ? 'A window function' : 'ARRAY JOIN'} is not allowed in mutations`,
    );
  }
  for (const child of childrenOf(expr)) checkInMutation(child, schema);
  return expr;
}

export function mutationQuery(
  command: Exclude<MutationCommand, { kind: 'materializeTtl' }>,
  schema: TableSchema,
): MutationQuery {
  if ('element' in command) return ofElement(command, schema);
  const { where: matches } = command;
  mapCommand(command, (expr) => checkInMutation(expr, schema));
  const affects = () => true;
  if (command.kind === 'delete')
    return { matches, affects, values: valuesApartFrom(schema), keeps: call('isZeroOrNull', matches) };
  const names = command.assignments.map(({ column }) => column);
  const values = valuesApartFrom(schema, withDependents(schema, names));
  for (const { column: name, expr } of command.assignments) {
    const { type } = requireColumn(schema, name);
    if (values.has(name)) throw new QueryError('BAD_ARGUMENTS', `Column ${fromByteString(name)} is assigned twice`);
    if (originOf(schema, name)?.kind === 'MATERIALIZED') {
      throw new QueryError('CANNOT_UPDATE_COLUMN', `Cannot UPDATE materialized column ${fromByteString(name)}`);
    }
    values.set(name, call('if', matches, call('CAST', expr, stringLiteral(type)), identifier(name)));
  }
  return { matches, affects, values };
}
