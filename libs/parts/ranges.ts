/** Sets of rows or bytes, as sorted ranges that do not touch. */

export interface Range {
  readonly start: number;
  /** Exclusive. */
  readonly end: number;
}

/** Joins the ranges that overlap or touch. */
export function union(ranges: readonly Range[]): Range[] {
  const joined: { start: number; end: number }[] = [];
  for (const { start, end } of ranges.toSorted((a, b) => a.start - b.start)) {
    const last = joined.at(-1);
    if (last && start <= last.end) last.end = Math.max(last.end, end);
    else joined.push({ start, end });
  }
  return joined;
}

export function intersection(first: readonly Range[], second: readonly Range[]): Range[] {
  return first
    .flatMap((a) => second.map((b) => ({ start: Math.max(a.start, b.start), end: Math.min(a.end, b.end) })))
    .filter(({ start, end }) => start < end);
}
