import type { Snapshot, Table } from '#catalog';
import { present, QueryError } from '#common';
import { viewOf, viewsFedBy, visitDeep } from '#planner';
import { fromByteString, type SchemaCommand } from '#sql';

/** Without a column that a materialized view names, every insert into the table would fail. */
export function refuseIfViewsRead(table: Table, commands: readonly SchemaCommand[], snapshot: Snapshot): void {
  const isAdded = (name: string) =>
    commands.some((it) => (it.kind === 'addColumn' ? it.column.name : it.kind === 'renameColumn' && it.to) === name);
  const lost = commands
    .flatMap((it) => (it.kind === 'renameColumn' || (it.kind === 'drop' && it.element === 'COLUMN') ? it.name : []))
    .filter((name) => !isAdded(name) && table.schema.columns.some((column) => column.name === name));
  for (const view of lost.length > 0 ? viewsFedBy(snapshot, table) : []) {
    const { query } = present(viewOf(view.schema));
    const qualifiers = new Set([table.name]);
    const paths: (readonly string[])[] = [];
    visitDeep(query, {
      table: ({ source, alias }) =>
        alias && source.kind === 'table' && source.name === table.name && qualifiers.add(alias),
      expr: (expr) => expr.kind === 'identifier' && paths.push(expr.path),
    });
    const names = paths.flatMap((path) => {
      const own = path.slice(path.slice(0, -1).findLastIndex((piece) => qualifiers.has(piece)) + 1);
      return [own[0], own.join('.')];
    });
    const used = lost.find((name) => names.includes(name));
    if (used === undefined) continue;
    const message = `Column ${used} is read by the materialized view ${view.database}.${view.name}. Change its query first`;
    throw new QueryError('ALTER_OF_COLUMN_IS_FORBIDDEN', fromByteString(message));
  }
}
