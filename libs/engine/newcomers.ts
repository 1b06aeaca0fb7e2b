/**
 * Planning a new shape of query and compiling its scan take longer than the kernel takes for a short query. So the
 * kernel answers the first of a shape, which is then planned and loaded behind it, unless its scan is long and warm.
 */
import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { rowsIn } from '#common';
import { definitionOf, keyElements, type TableScan } from '#parts';
import { columnsOf, visitDeep } from '#planner';
import { type Expr, identifier, printExpr, type Select } from '#sql';
import type { Accepted } from './accept.ts';
import type { Backlog } from './columns/backlog.ts';

const planningMs = 15;
/** The kernel reads about this many values in that time. Each further table adds as much. */
const longScanValuesMin = 20e6;
/** A string takes the kernel as long as this many numbers. */
const stringWeight = 4;
/** With more chores waiting, a shape is planned when it comes again. */
const choresMax = 64;

function namesIn(select: Select): Set<string | undefined> {
  const names = new Set<string | undefined>();
  visitDeep(select, { expr: (expr) => expr.kind === 'identifier' && names.add(expr.path.at(-1)) });
  return names;
}

/** Whether the kernel may find the rows by the sort key, and so read few. */
function filtersByKey({ where, prewhere }: Select, { schema }: TableScan): boolean {
  const { primaryKey, orderBy } = definitionOf(schema);
  const [key] = keyElements(primaryKey ?? orderBy);
  const filtered = namesIn({ kind: 'select', columns: [where, prewhere].filter((it): it is Expr => it !== undefined) });
  return key !== undefined && [...columnsOf(key)].some((name) => filtered.has(name));
}

export class Newcomers {
  readonly #backlog: Backlog;
  readonly #holds: (table: TableScan, sql: string) => boolean;
  readonly #met = new LRUCache<string, true>({ max: 100_000 });

  /** `holds` tells whether a column is in memory. */
  constructor(backlog: Backlog, holds: (table: TableScan, sql: string) => boolean) {
    this.#backlog = backlog;
    this.#holds = holds;
  }

  meet(shape: string, accepted: Accepted, signal: AbortSignal, rehearse: () => Promise<void>): void {
    const key = hash('sha1', shape, 'base64');
    if (this.#met.has(key)) {
      this.#backlog.notice(key, signal);
      return;
    }
    this.#met.set(key, true);
    if (this.#isLongAndWarm(accepted)) return;
    this.#backlog.admit(
      [{ key, costMs: planningMs, fits: () => this.#backlog.size < choresMax, run: rehearse }],
      signal,
    );
  }

  #isLongAndWarm({ select, tables, table: only }: Accepted): boolean {
    const names = namesIn(select);
    let values = 0;
    for (const table of tables) {
      const columns = table.schema.columns.filter(({ name }) => names.has(name));
      if (!columns.every(({ name }) => this.#holds(table, printExpr(identifier(name))))) return false;
      values +=
        rowsIn(table.parts) * columns.reduce((sum, { type }) => sum + (type === 'String' ? stringWeight : 1), 0);
    }
    return values >= longScanValuesMin * tables.length && !(only && filtersByKey(select, only));
  }
}
