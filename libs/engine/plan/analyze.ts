/** Gives a shape its types and constants, which makes it a plan. */
import { present } from '#common';
import type { KernelProcess, ScalarType, Vocabulary } from '#kernel';
import { localName, type TableScan } from '#parts';
import {
  atTimeThroughout,
  type Constant,
  columnsOf,
  type Describer,
  decline,
  isPure,
  type TypeOf,
  unlessDeclined,
  unlessDeclinedNow,
} from '#planner';
import { type Expr, identifier, type OrderItem, printExpr, printTableSource, quoteString, type Select } from '#sql';
import { emptySource, isGiven } from '../columns/given.ts';
import { aggregateOf } from './aggregates.ts';
import { FilterBuilder, type FilterScope } from './filter.ts';
import {
  type Finish,
  fieldName,
  fieldStructure,
  type InputTerm,
  leavesOf,
  type Plan,
  type SortKey,
  type Term,
} from './plan.ts';
import type { Shape } from './shape.ts';
import { requireScalar, TermBuilder } from './terms.ts';

export interface AnalysisContext extends FilterScope {
  readonly table: TableScan;
  readonly process: KernelProcess;
  readonly vocabulary: Vocabulary;
  readonly describer: Describer;
}

/** Few enough values to evaluate a function on all of them. */
function hasSmallDomain({ name, family, storage }: ScalarType): boolean {
  return family === 'string' ? name !== 'UUID' : /8|16/.test(storage);
}

function sortKeys(items: readonly OrderItem[], builder: TermBuilder): Promise<SortKey[]> {
  const sortKey = async ({ expr, descending, nulls }: OrderItem) => ({
    term: await builder.build(expr),
    descending,
    nullsFirst: nulls === 'FIRST',
  });
  return Promise.all(items.map(sortKey));
}

function overEmptySource(select: Select, { name, schema }: TableScan): Select {
  return { ...select, from: { source: emptySource(schema.columns), alias: select.from?.alias ?? name } };
}

export class Analysis {
  readonly #context: AnalysisContext;
  readonly #rowTypes: TypeOf;
  readonly #aggregateTypes: TypeOf;
  readonly #rows: TermBuilder;
  readonly #filters: FilterBuilder;
  #reusable = true;

  constructor(context: AnalysisContext) {
    const { describer, process, table, constants } = context;
    const source = isGiven(table) ? printTableSource(emptySource(table.schema.columns)) : localName(table);
    this.#context = context;
    this.#rowTypes = describer.over(process, source);
    this.#aggregateTypes = describer.over(process, source);
    this.#filters = new FilterBuilder(context);
    this.#rows = new TermBuilder({
      typeOf: this.#rowTypes,
      constants,
      isResult: false,
      constant: (expr) => this.#constant(expr),
      column: (name) => this.#column(name),
      fallback: (expr) => this.#computedByKernel(expr),
    });
  }

  async plan(select: Select, shape: Shape): Promise<Plan> {
    const { describer, process, table } = this.#context;
    const [header, filter, scan] = await Promise.all([
      describer.header(process, isGiven(table) ? overEmptySource(select, table) : select),
      this.#filters.build(shape.filter, this.#rows),
      this.#scan(shape.scan),
    ]);
    if (header.length !== shape.finish.sql.columns.length) decline('its select list expands to other columns');
    if (header.some(({ name }) => name.startsWith('__'))) decline('a result column has a reserved name');
    const fields = scan.kind === 'groups' ? [...scan.keys, ...scan.aggregates] : scan.fields;
    const isLate = scan.kind === 'topRows' && fields.length === 0;
    const finish = await this.#finish(
      isLate ? { ...shape.finish, sql: { columns: [], orderBy: [] } } : shape.finish,
      fields.map(({ type }) => type),
    );
    const { openings, fixed } = this.#filters;
    const { lifted } = this.#context;
    return {
      filter,
      scan,
      finish,
      header,
      leaves: leavesOf(filter, scan),
      lifted,
      openings,
      fixed,
      reusable: this.#reusable,
    };
  }

  async #scan(scan: Shape['scan']): Promise<Plan['scan']> {
    if (scan.kind === 'topRows') {
      const names = scan.fields.flatMap((field) => [...columnsOf(field)]);
      const fields = unlessDeclinedNow(() => names.map((name) => this.#column(name))) ?? [];
      return { ...scan, fields, order: await sortKeys(scan.order, this.#rows) };
    }
    const [keys, aggregates] = await Promise.all([
      Promise.all(scan.keys.map((key) => this.#rows.build(key))),
      Promise.all(scan.aggregates.map((aggregate) => aggregateOf(aggregate, this.#rows, this.#aggregateTypes))),
    ]);
    return { kind: 'groups', keys, aggregates };
  }

  async #finish(finish: Shape['finish'], fieldTypes: readonly ScalarType[]): Promise<Finish> {
    const { describer, process, constants } = this.#context;
    const builder = new TermBuilder({
      typeOf: describer.over(process, `null(${quoteString(fieldStructure(fieldTypes))})`),
      constants,
      isResult: true,
      constant: async (expr) => constants.evaluate(expr),
      column: (name) => {
        const index = fieldTypes.findIndex((_, candidate) => fieldName(candidate) === name);
        return { kind: 'field', index, type: present(fieldTypes[index]) };
      },
      fallback: async () => decline('the kernel finishes it'),
    });
    const { sql } = finish;
    const [selection, columns] = await Promise.all([
      unlessDeclined(Promise.all([this.#filters.build(sql.having, builder), sortKeys(sql.orderBy, builder)])),
      unlessDeclined(Promise.all(sql.columns.map((column) => builder.build(column)))),
    ]);
    return { ...finish, fieldTypes, columns, selection: selection && { having: selection[0], order: selection[1] } };
  }

  async #constant(expr: Expr): Promise<Constant> {
    const { constants, nowMs } = this.#context;
    const timeless = atTimeThroughout(expr, nowMs);
    if (timeless !== expr) this.#reusable = false;
    return constants.evaluate(timeless);
  }

  #column(name: string): InputTerm {
    const column = present(this.#context.table.schema.columns.find((candidate) => candidate.name === name));
    const expr = identifier(name);
    return { kind: 'input', sql: printExpr(expr), type: requireScalar(column.type, expr) };
  }

  async #computedByKernel(expr: Expr): Promise<Term> {
    const sql = printExpr(expr);
    if (!isPure(expr, this.#context.vocabulary)) decline(`${sql} is not a function of its row alone`);
    const type = requireScalar(await this.#rowTypes(expr, { exact: true }), expr);
    const [columnName = '', ...others] = columnsOf(expr);
    const column = await unlessDeclined(this.#rows.build(identifier(columnName)));
    const isLookup = others.length === 0 && column?.kind === 'input' && hasSmallDomain(column.type);
    return isLookup ? { kind: 'lookup', sql, type, column, columnName } : { kind: 'input', sql, type };
  }
}
