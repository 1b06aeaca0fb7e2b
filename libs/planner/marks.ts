/** Table names that we wrote, and that mean something which no SQL can say. They are known by their identity. */
import { internalPrefix } from '#kernel';
import type { TableExpr, TableName } from '#sql';

/** `stored` is the table's own columns and rows, not what it stands for. `inserted` is the rows of one insert. */
type Mark = 'stored' | 'inserted';

const marks = new WeakMap<object, Mark>();

/** In a bound query, the database of a table that is marked `inserted`. The write worker puts its own in. */
export const insertedDatabase = `${internalPrefix}inserted`;

export function markAs(mark: Mark, name: TableName): TableName {
  const copy = { ...name };
  marks.set(copy, mark);
  return copy;
}

export const markOf = (source: TableExpr['source']) => marks.get(source);
