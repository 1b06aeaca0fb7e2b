/** Phrases that many statements share. */
import type { IfTaken } from '../ast-statements.ts';
import { type Cursor, isName, notImplemented } from './cursor.ts';

/** Words that only qualify the next one, as in MATERIALIZED VIEW. */
const qualifiers = new Set(['CREATE', 'LIVE', 'MATERIALIZED', 'NAMED', 'OR', 'REPLACE', 'ROW', 'TEMPORARY', 'WINDOW']);

/** Refuses the statement that starts with `verb`, naming its object from the words ahead. */
export function refuseObject(c: Cursor, verb: string): never {
  if (c.token.kind !== 'word') c.fail('TABLE, DATABASE');
  const words = [verb];
  while (qualifiers.has(c.token.key) && words.length < 5) words.push(c.advance().key);
  notImplemented([...words, c.token.key].join(' ').trim());
}

/** Every server shares one catalog, so each statement is on the whole cluster. A UUID is ours to choose. */
export function skipCluster(c: Cursor): void {
  if (c.at('UUID') && c.peek(1).kind === 'string') c.advance(2);
  if (!c.accept('ON', 'CLUSTER')) return;
  if (c.token.kind === 'string') c.advance();
  else c.name();
}

/** Whether an object's name stands that many tokens ahead, and not a clause that ends the statement. */
export function isNamed(c: Cursor, ahead: number): boolean {
  const token = c.peek(ahead);
  return isName(token) ? !/^(FORMAT|SETTINGS)$/.test(token.key) : c.atNameParameter(ahead);
}

/** Reads IF NOT EXISTS. `replaces` says that OR REPLACE came before. */
export function parseIfTaken(c: Cursor, replaces: boolean): IfTaken {
  return replaces ? 'replace' : c.accept('IF', 'NOT', 'EXISTS') ? 'skip' : 'fail';
}

/** `a`, or `n.a` for a column of a Nested. */
export function parseColumnName(c: Cursor): string {
  let name = c.name();
  while (c.accept('.')) name += `.${c.name()}`;
  return name;
}
