/** The results of steps, as the input of another step, or of the kernel. */
import { present } from '#common';
import { type Answer, givenTable, type Plan } from '#engine';
import { localDatabase, type TableScan } from '#parts';
import { checkOrderIsOpen, columnsOf, decline, fileSource, named, structureOf } from '#planner';
import { identifier, mapSelect, type Query, type Select, type Setting, type TableExpr } from '#sql';

export type StepResult = Answer & { readonly plan: Plan };

const isConstantAt = ({ finish }: Plan, at: number) => columnsOf(present(finish.sql.columns[at])).size === 0;

/** The SELECT, turned to a table that the rows of these plans can be given for. */
export function overGiven(
  select: Select,
  inputs: readonly Plan[],
  settings: readonly Setting[],
): { select: Select; table: TableScan } {
  const { header } = present(inputs[0]);
  const isAlike = ({ header: other }: Plan) =>
    other.length === header.length && other.every(({ type }, at) => type === header[at]?.type);
  if (!inputs.every(isAlike)) decline('its inputs differ in their types');
  const table = givenTable(header) ?? decline('an input has a type that the engine lacks');
  checkOrderIsOpen(select, settings, table);
  const from = present(select.from);
  const alias = from.alias ?? (from.source.kind === 'table' ? from.source.name : undefined);
  const source = { kind: 'table', database: localDatabase(table), name: table.name } as const;
  return { select: { ...select, from: { ...from, source, alias } }, table };
}

export const dataOf = (result: StepResult) => (result.kind === 'written' ? result.body : Buffer.concat(result.data));

/** What gives the same rows as the step did, once `dataOf(result)` is in the file. Constants stay constants. */
export function overFile(result: StepResult, path: string): Select {
  if (result.kind === 'unfinished') return result.query(fileSource(path, result.structure));
  const { plan } = result;
  const columns = plan.header.map(({ name }, at) =>
    isConstantAt(plan, at) ? named(present(plan.finish.sql.columns[at]), name) : identifier(name),
  );
  return { kind: 'select', columns, from: { source: fileSource(path, structureOf(plan.header)) } };
}

/** Replaces SELECTs from the outside in. Their settings stay, since those may reach other members of a set operation. */
export function replaceSelects(query: Query, replace: (select: Select) => Select | undefined): Query {
  const within = (inner: Query) => replaceSelects(inner, replace);
  if (query.kind === 'setOperation') {
    return { ...query, first: within(query.first), rest: query.rest.map((it) => ({ ...it, query: within(it.query) })) };
  }
  const replacement = replace(query);
  if (replacement) return { ...replacement, settings: query.settings };
  const table = (it: TableExpr): TableExpr =>
    it.source.kind === 'subquery' ? { ...it, source: { ...it.source, query: within(it.source.query) } } : it;
  return mapSelect(query, { table, query: within });
}
