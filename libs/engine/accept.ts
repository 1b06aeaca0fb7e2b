import type { Vocabulary } from '#kernel';
import type { TableScan } from '#parts';
import { checkOrderIsOpen, decline, type Fragment, meaningfulSetting } from '#planner';
import { expressionsOf, hasSubquery, type Select, type Setting, update } from '#sql';

export interface Accepted {
  /** Without its settings. */
  readonly select: Select;
  readonly tables: readonly TableScan[];
  readonly settings: readonly Setting[];
  /** Set if it reads this table, and has neither a join nor a subquery. */
  readonly table?: TableScan;
}

function readsOneTable(select: Select): boolean {
  const isCommon = select.with?.some(({ kind }) => kind === 'commonTable');
  const isPlain = select.from?.source.kind === 'table' && !select.joins?.length && !isCommon;
  return isPlain && !expressionsOf(select).some(hasSubquery);
}

/** Declines what no plan could serve. */
export function accept({ query, tables, lookups, settings: outer }: Fragment, vocabulary: Vocabulary): Accepted {
  if (query.kind !== 'select' || tables.length === 0) decline('it is no SELECT from a stored table');
  const select = update(query, { settings: undefined });
  const settings = query.settings ? [...outer, ...query.settings] : outer;
  const meaningful = meaningfulSetting(settings, { query, tables }, vocabulary);
  if (meaningful) decline(`it sets ${meaningful}`);

  if (lookups?.length) decline('it uses a dictionary or a Join table');
  const table = tables.length === 1 && readsOneTable(select) ? tables[0] : undefined;
  // The rows of a share, or of partial results, are not the table's own.
  if (table && table.parts.length > 0 && !table.isShare) checkOrderIsOpen(select, settings, table);
  return { select, tables, table, settings };
}
