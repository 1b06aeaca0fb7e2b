/** Checks a history. Its last read must be of everything. */
import type { History, Read, Write } from './history.ts';

/** Each broken guarantee, with the first evidence against it. */
export function brokenGuarantees({ writes, reads, blames }: History): Record<string, string> {
  const broken: Record<string, string> = {};
  /** By batch, when the first read that saw it ended. Reads are in that order. */
  const seenAt = new Map<number, number>();
  for (const read of reads) {
    const seen = totalsOf(read);
    for (const write of writes.slice(read.fromId)) {
      const expected = write.tables.filter((table) => read.tables.includes(table));
      const found = expected.map((table) => seen.get(`${table}\t${write.id}`)).filter(Boolean);
      for (const table of expected) seen.delete(`${table}\t${write.id}`);
      if (expected.length === 0) continue;
      const guarantee = found.length > 0 ? judgePresent(write, found, expected) : judgeAbsent(write, read, seenAt);
      if (guarantee) broken[guarantee] ??= JSON.stringify({ write, found, read: { ...read, text: undefined } });
      if (found.length > 0 && !seenAt.has(write.id)) seenAt.set(write.id, read.endedAt);
    }
    if (seen.size > 0) broken['A read sees only what was written'] ??= [...seen.keys()].join();
  }
  if (blames.length > 0) broken['A fault is not blamed on the client'] = blames[0];
  return broken;
}

function totalsOf({ text }: Read): Map<string, number[]> {
  const totals = new Map<string, number[]>();
  for (const [, key, ...figures] of text.matchAll(/^(\w+\t\d+)\t(\d+)\t(\d+)$/gm)) {
    const earlier = totals.get(key) ?? [0, 0];
    totals.set(
      key,
      figures.map((figure, index) => Number(figure) + earlier[index]),
    );
  }
  return totals;
}

function judgePresent({ fate, rows }: Write, found: number[][], expected: readonly string[]): string | undefined {
  if (fate === 'refused') return 'A refused write stores nothing';
  if (found.some(([count]) => count > rows)) return 'No row appears twice';
  if (found.some(([count, sum]) => count < rows || sum !== (rows * (rows - 1)) / 2))
    return 'An insert is all or nothing';
  return found.length < expected.length ? 'A transaction is atomic' : undefined;
}

function judgeAbsent({ id, fate, endedAt }: Write, { beganAt }: Read, seenAt: Map<number, number>): string | undefined {
  if (fate === 'acknowledged' && endedAt < beganAt) return 'A read sees every write acknowledged before it';
  return seenAt.get(id) < beganAt ? 'A read sees all that an earlier read saw' : undefined;
}
