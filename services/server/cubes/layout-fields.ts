/** The columns that a cube stores, with their types, and the proof that the kernel can store and merge them. */
import type { CubeField, CubeLayout, Snapshot } from '#catalog';
import { batched, present, QueryError } from '#common';
import {
  asCubeError,
  type CubeModel,
  checkLimit,
  cubeLimits,
  cuboidsOf,
  fromCuboid,
  fromRawRows,
  measureOf,
  rawRows,
  rowCount,
} from '#cube';
import { bindQuery, columnParts, distinct } from '#planner';
import {
  asOperators,
  type Call,
  type CubeDefinition,
  type Expr,
  fromByteString,
  identifier,
  mapChildren,
  printExpr,
  type Select,
} from '#sql';
import type { Services } from '../context.ts';

export type Describing = Pick<Services, 'kernel' | 'schemas' | 'describer'>;
export type Fields = Pick<CubeLayout, 'dimensions' | 'measures'>;

const withBareColumns = (expr: Expr): Expr => {
  const column = columnParts(expr);
  return column ? identifier(column.name) : mapChildren(expr, withBareColumns);
};

const shown = (expr: Expr) => printExpr(asOperators(withBareColumns(expr)));

/** The kernel's own message is about tables and columns that the user never wrote. */
async function blaming<T>(what: string, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    if (!(error instanceof QueryError) || !error.isCallersFault) throw error;
    const message = `This cannot be a cube, because ${fromByteString(what)}: ${error.message}`;
    throw new QueryError('INCORRECT_QUERY', message, { cause: error });
  }
}

/** Tries all at once, and after a failure each by itself, to name the one at fault. */
async function allOrCulprit<Item, T>(
  items: readonly Item[],
  attempt: (items: readonly Item[]) => Promise<T>,
  fault: (item: Item) => string,
): Promise<T> {
  try {
    return await attempt(items);
  } catch (error) {
    for (const item of items) await blaming(fault(item), attempt([item]));
    throw error;
  }
}

const withoutDictionary = (type: string) => type.replace(/^LowCardinality\((.*)\)$/s, '$1');

export async function fieldsOf(
  { kernel, schemas, describer }: Describing,
  definition: CubeDefinition,
  model: CubeModel,
  snapshot: Snapshot,
): Promise<Fields> {
  const bound = bindQuery(definition.query, { snapshot, database: 'default' }, kernel.vocabulary);
  checkLimit('tables', bound.reads.length, cubeLimits.tablesMax);
  if (model.dimensions.length + model.aggregates.length === 0)
    throw new QueryError('INCORRECT_QUERY', 'This cannot be a cube, because it has neither GROUP BY nor an aggregate');
  const process = await schemas.define(...bound.reads.map(({ table }) => table));
  const typesOf = async (select: Select) => (await describer.header(process, select)).map(({ type }) => type);
  await typesOf(bound.query as Select);

  const typeOf = batched((columns: Expr[]) => typesOf({ kind: 'select', columns, ...rawRows(model) }));
  const asked = await Promise.all(
    model.aggregates.map(async (aggregate) => {
      const { stored } = await measureOf(aggregate, typeOf).catch((error) => asCubeError(() => rethrow(error)));
      return stored.map((expr) => ({ expr, aggregate }));
    }),
  ).then((lists) => lists.flat());
  const stored = distinct([rowCount, ...asked.map(({ expr }) => expr)]);
  checkLimit('stored measures', stored.length, cubeLimits.measuresMax);

  /** Makes a cuboid of these, from raw rows and from itself. */
  async function tried(dimensions: readonly Expr[], measures: readonly Call[]): Promise<Fields> {
    const exprs = [...dimensions, ...measures];
    const untyped = exprs.map((expr, index) => ({ expr, name: `_f${index}`, sql: printExpr(expr), type: '' }));
    const split = <T>(all: readonly T[]) => ({
      dimensions: all.slice(0, dimensions.length),
      measures: all.slice(dimensions.length),
    });
    const types = await typesOf(fromRawRows(split(untyped), model));
    const fields = split(untyped.map(({ sql }, index): CubeField => ({ sql, type: present(types[index]) })));
    const base = { dimensions: [...dimensions.keys()], rows: 0, bytes: 0 };
    const layout = { ...fields, stamp: '', cuboids: [base], factRows: 0 };
    const cuboid = present(cuboidsOf({ id: 'trial', database: '' }, model, layout)[0]);
    await schemas.define(cuboid.table);
    const merged = await typesOf(fromCuboid(cuboid, cuboid));
    const changed = types.findIndex((type, at) => withoutDictionary(type) !== withoutDictionary(present(merged[at])));
    if (changed < 0) return fields;
    throw new QueryError('INCORRECT_QUERY', fromByteString(`merging turns ${types[changed]} into ${merged[changed]}`));
  }

  const { dimensions } = await allOrCulprit(
    model.dimensions,
    (some) =>
      tried(
        some.map(({ expr }) => expr),
        [rowCount],
      ),
    ({ name }) => `rows cannot be sorted by its dimension ${name}`,
  );
  const { measures } = await allOrCulprit(
    stored,
    (some) => tried([], some),
    (expr) =>
      `its measure ${shown(asked.find((it) => it.expr === expr)?.aggregate ?? expr)} cannot be stored and merged`,
  );
  return { dimensions, measures };
}

function rethrow(error: unknown): never {
  throw error;
}
