import type { TableScan } from '#parts';
import type { Select, Setting } from '#sql';
import { decline } from './resolve.ts';
import { findSetting } from './settings.ts';

/** The kernel takes about a millisecond over this many. */
const smallRowsMax = 65_536;

/**
 * On one thread, ClickHouse gives unordered groups in the same order each time, and scripts that compare its output
 * rely on that. Declines where the kernel can keep that order at little cost.
 */
export function checkOrderIsOpen(select: Select, settings: readonly Setting[], { parts }: TableScan): void {
  const isUnordered = (select.distinct || select.groupBy) && !select.orderBy?.length;
  if (!isUnordered || findSetting(settings, 'max_threads') !== '1') return;
  if (parts.reduce((sum, part) => sum + part.rows, 0) <= smallRowsMax)
    decline('on one thread, its few rows have an order');
}
