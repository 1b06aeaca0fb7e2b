/** Visits each outermost expression of a table's definition, or of a command of ALTER. */
import type { Expr } from './ast.ts';
import type { AlterCommand, ColumnDefinition, Projection, TableDefinition, TtlRule } from './ast-tables.ts';
import { type Mapper, mapList, mapSelect, update } from './walk.ts';

const mapHolder = <T extends { readonly expr: Expr }>(holder: T, fn: Mapper<Expr>) =>
  update(holder, { expr: fn(holder.expr) } as Partial<T>);

function mapColumn(column: ColumnDefinition, fn: Mapper<Expr>): ColumnDefinition {
  return update(column, {
    default: column.default?.expr ? update(column.default, { expr: fn(column.default.expr) }) : column.default,
    ttl: column.ttl && fn(column.ttl),
  });
}

function mapProjection(projection: Projection, fn: Mapper<Expr>): Projection {
  const query = mapSelect(projection.query, {
    expr: fn,
    table: (table) => table,
    // Shown as a subquery, so that checks see it.
    query: (common) => fn({ kind: 'subquery', query: common }) && common,
  });
  return update(projection, { query });
}

function mapTtl(rules: readonly TtlRule[], fn: Mapper<Expr>): readonly TtlRule[] {
  return mapList(rules, (given) => {
    const rule = mapHolder(given, fn);
    if (rule.kind === 'delete') return update(rule, { where: rule.where && fn(rule.where) });
    if (rule.kind !== 'groupBy') return rule;
    return update(rule, { keys: mapList(rule.keys, fn), set: mapList(rule.set, (item) => mapHolder(item, fn)) });
  });
}

export function mapDefinition(definition: TableDefinition, fn: Mapper<Expr>): TableDefinition {
  const { engine, projections, partitionBy, primaryKey, orderBy, sampleBy, ttl } = definition;
  return update(definition, {
    columns: mapList(definition.columns, (column) => mapColumn(column, fn)),
    indexes: mapList(definition.indexes, (index) => mapHolder(index, fn)),
    constraints: mapList(definition.constraints, (constraint) => update(constraint, { check: fn(constraint.check) })),
    projections: projections && mapList(projections, (projection) => mapProjection(projection, fn)),
    engine: engine && update(engine, { args: mapList(engine.args, fn) }),
    partitionBy: partitionBy && fn(partitionBy),
    primaryKey: primaryKey && fn(primaryKey),
    orderBy: orderBy && fn(orderBy),
    sampleBy: sampleBy && fn(sampleBy),
    ttl: ttl && mapTtl(ttl, fn),
  });
}

export function mapCommand<T extends AlterCommand>(command: T, fn: Mapper<Expr>): T {
  const mapped = mapBody(command, fn);
  const partition = 'partition' in mapped ? mapped.partition : undefined;
  const hasValue = typeof partition === 'object' && 'value' in partition;
  return (hasValue ? { ...mapped, partition: { value: fn(partition.value) } } : mapped) as T;
}

function mapBody(command: AlterCommand, fn: Mapper<Expr>): AlterCommand {
  switch (command.kind) {
    case 'addColumn':
    case 'modifyColumn':
      return { ...command, column: mapColumn(command.column, fn) };
    case 'addIndex':
      return { ...command, index: mapHolder(command.index, fn) };
    case 'addProjection':
      return { ...command, projection: mapProjection(command.projection, fn) };
    case 'addConstraint':
      return { ...command, constraint: { ...command.constraint, check: fn(command.constraint.check) } };
    case 'modifyKey':
      return mapHolder(command, fn);
    case 'modifyTtl':
      return { ...command, ttl: mapTtl(command.ttl, fn) };
    case 'update':
      return { ...command, assignments: command.assignments.map((it) => mapHolder(it, fn)), where: fn(command.where) };
    case 'delete':
      return { ...command, where: fn(command.where) };
    default:
      return command;
  }
}
