/** What CREATE TABLE and ALTER TABLE say of a table. */
import { invariant } from '#common';
import type { Expr } from '../ast.ts';
import type {
  ColumnDefinition,
  Constraint,
  Engine,
  Place,
  Projection,
  SchemaCommand,
  SkipIndex,
  TableDefinition,
  TtlRule,
} from '../ast-tables.ts';
import { quoteIdentifier, quoteString } from '../quote.ts';
import { checked, printIndexType, printLiteral, printSettings, printType, printWord } from './literals.ts';
import { clause, printExpr, printList, printQuery, words } from './queries.ts';

function printComment(comment: string | undefined): string | false {
  return comment !== undefined && `COMMENT ${quoteString(comment)}`;
}

function printColumn(column: ColumnDefinition): string {
  return words(
    quoteIdentifier(column.name),
    column.type !== undefined && printType(column.type),
    column.nullable !== undefined && (column.nullable ? 'NULL' : 'NOT NULL'),
    column.default && (clause(column.default.kind, column.default.expr) ?? column.default.kind),
    printComment(column.comment),
    !!column.codecs?.length && printCodecs(column.codecs),
    column.statistics && `STATISTICS(${column.statistics.map(printWord).join(', ')})`,
    clause('TTL', column.ttl),
  );
}

/** Walks do not visit codecs, so nothing that could run may be printed in one. */
function printCodec(codec: Expr): string {
  if (codec.kind === 'identifier') return printWord(codec.path.join('.'));
  invariant(codec.kind === 'call', 'A codec must be a name or a call');
  const args = codec.args.map((arg) => {
    invariant(arg.kind === 'literal', "A codec's arguments must be literals");
    return printLiteral(arg);
  });
  return `${printWord(codec.name)}(${args.join(', ')})`;
}

export const printCodecs = (codecs: readonly Expr[]) => `CODEC(${codecs.map(printCodec).join(', ')})`;

function printIndex({ name, expr, type, granularity }: SkipIndex): string {
  return words(
    `${quoteIdentifier(name)} ${printExpr(expr)} TYPE ${printIndexType(type)}`,
    granularity !== undefined && `GRANULARITY ${checked(String(granularity), /^\d+$/)}`,
  );
}

function printConstraint({ name, check, isAssumed }: Constraint): string {
  return `${quoteIdentifier(name)} ${isAssumed ? 'ASSUME' : 'CHECK'} ${printExpr(check)}`;
}

const printProjection = ({ name, query }: Projection) => `${quoteIdentifier(name)} (${printQuery(query)})`;

function printTtlRule(rule: TtlRule): string {
  const time = printExpr(rule.expr);
  switch (rule.kind) {
    case 'delete':
      return words(time, clause('WHERE', rule.where));
    case 'groupBy': {
      const set = rule.set.map(({ column, expr }) => `${quoteIdentifier(column)} = ${printExpr(expr)}`).join(', ');
      return words(time, `GROUP BY ${printList(rule.keys)}`, set && `SET ${set}`);
    }
    case 'recompress':
      return `${time} RECOMPRESS ${printCodecs(rule.codecs)}`;
    case 'move':
      return `${time} TO ${rule.to} ${quoteString(rule.name)}`;
  }
}

const printTtl = (rules: readonly TtlRule[]) => `TTL ${rules.map(printTtlRule).join(', ')}`;

export function printEngine({ name, args }: Engine): string {
  return `ENGINE = ${printWord(name)}${args.length > 0 ? `(${printList(args)})` : ''}`;
}

/** What follows the name in CREATE TABLE. */
export function printTableDefinition(definition: TableDefinition): string {
  const { engine, settings } = definition;
  const elements = [
    ...definition.columns.map(printColumn),
    ...definition.indexes.map((index) => `INDEX ${printIndex(index)}`),
    ...definition.constraints.map((constraint) => `CONSTRAINT ${printConstraint(constraint)}`),
    ...(definition.projections ?? []).map((projection) => `PROJECTION ${printProjection(projection)}`),
  ];
  return words(
    elements.length > 0 && `(${elements.join(', ')})`,
    engine && printEngine(engine),
    clause('PARTITION BY', definition.partitionBy),
    clause('PRIMARY KEY', definition.primaryKey),
    clause('ORDER BY', definition.orderBy),
    clause('SAMPLE BY', definition.sampleBy),
    !!definition.ttl?.length && printTtl(definition.ttl),
    settings.length > 0 && `SETTINGS ${printSettings(settings)}`,
    printComment(definition.comment),
  );
}

function printPlace(place: Place | undefined): string | undefined {
  return typeof place === 'object' ? `AFTER ${quoteIdentifier(place.after)}` : place;
}

export function printSchemaCommand(command: SchemaCommand): string {
  const add = (element: string) => words('ADD', element, command.isOptional && 'IF NOT EXISTS');
  const on = (verb: string, name?: string) =>
    words(verb, command.isOptional && 'IF EXISTS', name !== undefined && quoteIdentifier(name));
  switch (command.kind) {
    case 'addColumn':
      return words(add('COLUMN'), printColumn(command.column), printPlace(command.place));
    case 'modifyColumn':
      return words(on('MODIFY COLUMN'), printColumn(command.column), printPlace(command.place));
    case 'removeProperty':
      return `${on('MODIFY COLUMN', command.name)} REMOVE ${command.property}`;
    case 'renameColumn':
      return `${on('RENAME COLUMN', command.name)} TO ${quoteIdentifier(command.to)}`;
    case 'commentColumn':
      return `${on('COMMENT COLUMN', command.name)} ${quoteString(command.comment)}`;
    case 'addIndex':
      return words(add('INDEX'), printIndex(command.index), printPlace(command.place));
    case 'addProjection':
      return words(add('PROJECTION'), printProjection(command.projection), printPlace(command.place));
    case 'addConstraint':
      return words(add('CONSTRAINT'), printConstraint(command.constraint));
    case 'drop':
      return on(`DROP ${command.element}`, command.name);
    case 'modifyKey':
      return `MODIFY ${command.key} ${printExpr(command.expr)}`;
    case 'modifyTtl':
      return `MODIFY ${printTtl(command.ttl)}`;
    case 'remove':
      return `REMOVE ${command.clause}`;
    case 'modifySettings':
      return `MODIFY SETTING ${printSettings(command.settings)}`;
    case 'resetSettings':
      return `RESET SETTING ${command.names.map(printWord).join(', ')}`;
    case 'modifyComment':
      return `MODIFY COMMENT ${quoteString(command.comment)}`;
  }
}
