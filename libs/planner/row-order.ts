import { rowsIn } from '#common';
import type { TableScan } from '#parts';
import type { Select, Setting } from '#sql';
import { callsIn } from './outline.ts';
import { decline } from './resolve.ts';
import { findSetting } from './settings.ts';

/** The kernel takes about a millisecond over this many. */
const smallRowsMax = 65_536;

const orderedAggregate = /^(groupArray|groupConcat|any|first_value|last_value|argMin|argMax)/;
const hasOrderedAggregate = ({ columns }: Select) =>
  columns.flatMap(callsIn).some(({ name }) => orderedAggregate.test(name));

const isOnOneThread = (settings: readonly Setting[]) => findSetting(settings, 'max_threads') === '1';

/**
 * On one thread, ClickHouse gives unordered groups in the same order each time, and breaks ties alike. Scripts that
 * compare its output rely on that. Declines where the kernel can keep that order at little cost.
 */
export function checkOrderIsOpen(select: Select, settings: readonly Setting[], { parts }: TableScan): void {
  const isUnordered = (select.distinct || select.groupBy) && !select.orderBy?.length;
  if (isUnordered || (isOnOneThread(settings) && hasOrderedAggregate(select))) checkRowOrderIsOpen(settings, parts);
}

/** The same goes for plain rows, and for those of a join, which ClickHouse may take from either side. */
export function checkRowOrderIsOpen(settings: readonly Setting[], parts: TableScan['parts']): void {
  if (isOnOneThread(settings) && rowsIn(parts) <= smallRowsMax) decline('on one thread, its few rows have an order');
}

/** However many rows one thread reads, it meets them in their stored order, which shares would lose. */
export function checkSharesKeepOrder(select: Select, settings: readonly Setting[], table: TableScan): void {
  checkOrderIsOpen(select, settings, table);
  const followsRows = (select.distinct && !select.orderBy?.length) || hasOrderedAggregate(select);
  if (followsRows && isOnOneThread(settings)) decline('on one thread, its result follows the order of its rows');
}
