/** Loads VALUES. The kernel does not say which row it refused, so a batch that fails is searched for it. */
import { present, QueryError } from '#common';
import { type Batch, placeInData, scanRow } from './check-values.ts';

/** Inserts rows into a table that is thrown away if anything fails. */
export type LoadRows = (rows: string, columns: readonly string[]) => Promise<unknown>;

/** The kernel's own account of where it was, which is of no use to the client. */
const kernelPlace = /:? +at row \d+.*|: while executing 'FUNCTION.*/s;

async function refusalOf(load: Promise<unknown>): Promise<QueryError | undefined> {
  try {
    await load;
    return undefined;
  } catch (error) {
    if (error instanceof QueryError && error.isCallersFault) return error;
    throw error;
  }
}

export async function loadBatch(batch: Batch, columns: readonly string[], load: LoadRows): Promise<void> {
  const { text, ends, rowsBefore } = batch;
  const rows = (from: number, to: number) => text.slice(ends[from - 1] ?? 0, ends[to - 1]).replace(/^[\s,]+/, '');
  const ofBatch = await refusalOf(load(rows(0, ends.length), columns));
  if (!ofBatch) return;

  let [from, to] = [0, ends.length];
  while (to - from > 1) {
    const middle = (from + to) >> 1;
    if (await refusalOf(load(rows(from, middle), columns))) to = middle;
    else from = middle;
  }
  const ofRow = await refusalOf(load(rows(from, to), columns));
  // Some faults belong to no one row, such as too many partitions.
  if (!ofRow) throw ofBatch;

  const row = rowsBefore + to;
  const scan = scanRow(rows(from, to), 0);
  const values = scan.kind === 'row' ? scan.values : [];
  if (values.length !== columns.length) {
    const message = `${values.length} values were given for ${columns.length} columns`;
    throw new QueryError('INCORRECT_DATA', message + placeInData(row, columns[values.length]));
  }
  const isOfView = ofRow.message.includes('while pushing to view');
  const message = isOfView ? ofRow.message : ofRow.message.replace(kernelPlace, '');
  const isOfWholeRow = ofRow.codeName === 'VIOLATED_CONSTRAINT' || isOfView;
  for (const [index, column] of isOfWholeRow ? [] : columns.entries()) {
    const ofValue = await refusalOf(load(`(${present(values[index]).text})`, [column]));
    if (ofValue?.code === ofRow.code) throw ofRow.reworded(message + placeInData(row, column));
  }
  throw ofRow.reworded(message + placeInData(row));
}
