/** Arguments that name a database, a table or a dictionary. They are needed before the kernel sees the query. */
import { QueryError } from '#common';
import { type Expr, fromByteString, printExpr, type TableName } from '#sql';

/** `database` is what `currentDatabase()` gives. */
export function nameIn(argument: Expr | undefined, database: string): string {
  if (argument?.kind === 'alias') return nameIn(argument.expr, database);
  if (argument?.kind === 'identifier') return argument.path.join('.');
  if (argument?.kind === 'literal' && argument.type === 'string') return argument.value;
  if (argument?.kind === 'call') {
    if (/^(current_?database|database|schema)$/i.test(argument.name)) return database;
    if (/^concat$/i.test(argument.name)) return argument.args.map((piece) => nameIn(piece, database)).join('');
  }
  const found = argument ? fromByteString(printExpr(argument)).slice(0, 100) : 'nothing';
  throw new QueryError('BAD_ARGUMENTS', `Expected a name, a string literal or currentDatabase(), and found ${found}`);
}

/** `t` or `db.t`. A name that has a dot is in backticks. */
export function tableNamed(text: string): TableName {
  const [, first = text, second] = /^(`[^`]+`|[^.]*)(?:\.(.*))?$/s.exec(text) ?? [];
  const bare = (name: string) => name.replace(/^`(.*)`$/s, '$1');
  return second === undefined
    ? { kind: 'table', name: bare(first) }
    : { kind: 'table', database: bare(first), name: bare(second) };
}

export function textOfName(database: string, name: string): string {
  return [database, name].map((piece) => (piece.includes('.') ? `\`${piece}\`` : piece)).join('.');
}

/** Their second argument may name a table. */
export const membership = /^(global)?(not)?(null)?in(ignoreset)?$/i;
