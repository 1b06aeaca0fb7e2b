/** Whether a result is one that ClickHouse could have given, though ties under a LIMIT may fall either way. */
import { present } from '#common';
import { call, fromByteString, parseStatement, printQuery, type Select, toByteString } from '#sql';

type Row = readonly string[];

/** Runs a query on plain ClickHouse, and gives tab-separated text. */
export type Judge = (sql: string) => Promise<string>;

const rowsOf = (text: string): Row[] =>
  text
    .split('\n')
    .slice(0, -1)
    .map((line) => line.split('\t'));

const isFraction = (cell: string) => /^-?\d+(\.\d+(e-?\d+)?|e-?\d+)$/.test(cell);

/** Floats may differ by the order in which they were added. */
const isSameCell = (a: string, b: string, tolerance: number) =>
  a === b || ((isFraction(a) || isFraction(b)) && Math.abs(Number(a) - Number(b)) <= tolerance * Math.abs(Number(b)));

/** The rows before the LIMIT that may be among `wanted`, each followed by its sort key. */
function candidatesQuery(
  { orderBy = [], limit: _limit, offset: _offset, ...select }: Select,
  wanted: readonly Row[],
): string {
  const keys = call('tuple', ...orderBy.map(({ expr }) => expr));
  const all = fromByteString(printQuery({ ...select, columns: [...select.columns, keys] }));
  const names = present(wanted[0]).map((_, column) => `c${column}`);
  const conditions = names.flatMap((name, column) => {
    const cells = [...new Set(wanted.map((row) => row[column] ?? ''))];
    return cells.some(isFraction) ? [] : [`toString(${name}) IN (${cells.map((cell) => `'${cell}'`)})`];
  });
  return `SELECT * FROM (${all}) AS unlimited (${names}, sort_key) WHERE ${['true', ...conditions].join(' AND ')}`;
}

export async function isRightAnswer(sql: string, actual: string, expected: string, judge: Judge, tolerance = 1e-9) {
  const isSame = (a: Row, b: Row) => a.every((cell, column) => isSameCell(cell, b[column] ?? '', tolerance));
  const [ours, theirs] = [rowsOf(actual), rowsOf(expected)];
  if (ours.length !== theirs.length || ours[0]?.length !== theirs[0]?.length) return false;
  const misplaced = ours.flatMap((row, place) => (isSame(row, present(theirs[place])) ? [] : [place]));
  if (misplaced.length === 0) return true;
  const statement = parseStatement(toByteString(sql));
  if (statement.kind !== 'query' || statement.query.kind !== 'select') return false;
  const candidates = rowsOf(await judge(candidatesQuery(statement.query, [...ours, ...theirs])));
  const keysOf = (row: Row) => candidates.filter((it) => isSame(row, it)).map((it) => it.at(-1));
  return misplaced.every((place) => {
    const [own, tied] = [keysOf(present(ours[place])), keysOf(present(theirs[place]))];
    const repeats = ours.filter((row) => isSame(row, present(ours[place]))).length;
    return repeats <= own.length && own.some((key) => tied.includes(key));
  });
}
