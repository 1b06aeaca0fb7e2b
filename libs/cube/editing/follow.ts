/** Cubes know their tables by name, and follow them when they are renamed. */
import type { Change, Snapshot } from '#catalog';
import { present, QueryError } from '#common';
import type { Vocabulary } from '#kernel';
import { cubeDefinitionOf, mapDeep, visitDeep } from '#planner';
import { type CubeDefinition, type Expr, mapChildren, printCube, type Select, type TableName } from '#sql';
import { cubesIn, openCube } from '../cube.ts';
import { layoutStampOf } from '../model.ts';
import { mapRuleLists } from './rule-lists.ts';

/** Undefined for a table that stays where it is. */
type NewName = (name: TableName) => Pick<TableName, 'database' | 'name'> | undefined;

function renamed(cube: CubeDefinition, newName: NewName): CubeDefinition | undefined {
  const tables: TableName[] = [];
  visitDeep(cube.query, { table: ({ source }) => source.kind === 'table' && tables.push(source) });
  const moving = tables.filter(newName);
  if (moving.length === 0) return undefined;

  const qualifiers = new Set<string>();
  const requalified = (expr: Expr): Expr => {
    if (expr.kind !== 'identifier') return mapChildren(expr, requalified);
    const [first, second, ...rest] = expr.path;
    for (const name of expr.path.slice(0, -1)) qualifiers.add(name);
    const table = rest.length > 0 && moving.find(({ database, name }) => database === first && name === second);
    if (!table) return expr;
    const { database, name } = present(newName(table));
    return { ...expr, path: [...(name === table.name ? [present(database)] : []), table.name, ...rest] };
  };
  const rules = mapRuleLists(cube, (list) => list.map(requalified));
  const columns = mapDeep(cube.query, { expr: (expr) => (expr.kind === 'identifier' ? requalified(expr) : expr) });
  const query = mapDeep(columns, {
    table(table) {
      const { source, alias } = table;
      const to = source.kind === 'table' && newName(source);
      if (!to) return table;
      const needsOldName = to.name !== source.name && (qualifiers.has(source.name) || qualifiers.has(to.name));
      const moved = { ...source, database: to.database, name: to.name };
      return { ...table, source: moved, alias: alias ?? (needsOldName ? source.name : undefined) };
    },
  });
  return { ...rules, query: query as Select };
}

/** To be committed with the renaming. The cubes keep their layouts and their pieces. */
export function followingTables(snapshot: Snapshot, newName: NewName, vocabulary: Vocabulary): Change[] {
  return cubesIn(snapshot).flatMap((table): Change[] => {
    const definition = renamed(present(cubeDefinitionOf(table.schema)), newName);
    if (!definition) return [];
    const statement = printCube(definition);
    const cube = openCube(table, snapshot, vocabulary);
    const { layout } = table.schema;
    const holds = layout && !(cube instanceof QueryError) && cube.cuboids;
    const restamped = holds && { layout: { ...layout, stamp: layoutStampOf(cube.model, statement) } };
    const schema = { ...table.schema, statement, ...restamped };
    return [{ kind: 'alterTable', tableId: table.id, schemaVersion: table.schemaVersion, set: { schema } }];
  });
}
