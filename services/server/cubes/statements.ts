/** Statements that define and show cubes. */
import { present } from '#common';
import { altered } from '#cube';
import { cubeDefinitionOf, findCube, findSetting, findTable, isOn, qualifyNames, requireCube } from '#planner';
import { type CubeStatement, integerLiteral, type Select, type Statement, showName } from '#sql';
import type { Context, Outcome } from '../context.ts';
import { committing } from '../statements/drop.ts';
import { answerWith } from '../statements/select.ts';
import { create } from '../statements/tables.ts';
import { currentTable, Overtaken, untilFirst } from '../writes/commit.ts';
import { plannedSchema } from './layout.ts';
import { cubeText } from './statement-text.ts';

export const isCubeStatement = (statement: Statement): statement is Statement & CubeStatement =>
  /^(create|alter|drop|showCreate|exists)Cube$/.test(statement.kind);

/** The query as it means the same to every session. */
function standalone(written: Select, context: Context): Select {
  const query = qualifyNames(written, context) as Select;
  const { settings = [], joins = [] } = query;
  const name = 'join_use_nulls';
  const inherits = joins.length > 0 && findSetting(settings, name) === undefined && isOn(context.settings, name, false);
  return inherits ? { ...query, settings: [...settings, { name, value: integerLiteral(1) }] } : query;
}

/** The pieces stay, and those of cuboids that the change leaves alone go on being used. */
async function alterCube(
  { table, commands }: CubeStatement & { kind: 'alterCube' },
  context: Context,
): Promise<Outcome> {
  const cube = requireCube(context, table);
  const definition = commands
    .map((it) => (it.kind === 'modifyQuery' ? { ...it, query: standalone(it.query, context) } : it))
    .reduce((before, it) => altered(before, it, context.kernel.vocabulary), present(cubeDefinitionOf(cube.schema)));
  const schema = await plannedSchema(definition, context, cube.schema.layout);
  return committing(context, (snapshot) => {
    const current = currentTable(cube, snapshot);
    if (current.schema.statement !== cube.schema.statement) throw new Overtaken();
    return [{ kind: 'alterTable', tableId: cube.id, schemaVersion: current.schemaVersion, set: { schema } }];
  });
}

function dropCubes({ tables, ifExists }: CubeStatement & { kind: 'dropCube' }, context: Context): Promise<Outcome> {
  return committing(context, (snapshot) => {
    const namespace = { ...context, snapshot };
    const named = tables.filter((name) => !ifExists || findCube(namespace, name) || findTable(namespace, name));
    return [...new Set(named.map((name) => requireCube(namespace, name).id))].map((id) => ({ kind: 'dropTable', id }));
  });
}

export async function cubeStatement(statement: CubeStatement, context: Context): Promise<Outcome> {
  switch (statement.kind) {
    case 'createCube': {
      const { cube } = statement;
      return create(context, statement, async () => ({
        schema: await plannedSchema({ ...cube, query: standalone(cube.query, context) }, context),
      }));
    }
    case 'alterCube':
      return untilFirst(() => alterCube(statement, { ...context, snapshot: context.catalog.latest() }));
    case 'dropCube':
      return dropCubes(statement, context);
    case 'existsCube':
      return answerWith('result UInt8', [[findCube(context, statement.table) !== undefined]], context);
    case 'showCreateCube': {
      const { database, name, schema } = requireCube(context, statement.table);
      const text = await cubeText(present(cubeDefinitionOf(schema)), context.kernel, 'many');
      return answerWith(
        'statement String',
        [[`CREATE CUBE ${showName(database)}.${showName(name)}\n${text}`]],
        context,
      );
    }
  }
}
