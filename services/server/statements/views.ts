/** Statements that define views and dictionaries. */
import { parametersIn } from '#planner';
import type { Statement, ViewStatement } from '#sql';
import type { Context, Outcome } from '../context.ts';
import { createDictionary } from '../views/dictionaries.ts';
import { createMaterializedView, modifyQuery } from '../views/materialized.ts';
import { schemaOfColumns, spelledOut, storedQuery, viewSchema } from '../views/view-schema.ts';
import { create, resultColumns } from './tables.ts';

export const isViewStatement = (statement: Statement): statement is Statement & ViewStatement =>
  /^(create(View|MaterializedView|Dictionary)|modifyQuery)$/.test(statement.kind);

function createView(statement: ViewStatement & { kind: 'createView' }, context: Context): Promise<Outcome> {
  const { view } = statement;
  const { columns: listed, comment } = view.definition;
  return create(context, statement, async () => {
    const query = await storedQuery(view.query, context);
    // The columns of a parameterised view depend on its arguments.
    const isOpen = parametersIn(query).length > 0;
    const columns = isOpen
      ? []
      : await (listed.length > 0 ? spelledOut(listed, context) : resultColumns(query, context));
    return { schema: await viewSchema('view', { ...view, query }, schemaOfColumns(columns, comment), context) };
  });
}

export function defineView(statement: ViewStatement, context: Context): Promise<Outcome> {
  switch (statement.kind) {
    case 'createView':
      return createView(statement, context);
    case 'createDictionary':
      return createDictionary(statement, context);
    case 'createMaterializedView':
      return createMaterializedView(statement, context);
    case 'modifyQuery':
      return modifyQuery(statement, context);
  }
}
