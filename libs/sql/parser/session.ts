/** Statements that change a session. */
import { QueryError } from '#common';
import type { SessionStatement } from '../ast-session.ts';
import { stringLiteral } from '../build.ts';
import { fromByteString } from '../bytes.ts';
import type { Parser } from './cursor.ts';
import { parseSettings } from './literals.ts';

export function parseSessionStatement(p: Parser): SessionStatement | undefined {
  if (p.accept('SET')) return parseSet(p);
  if (p.accept('USE')) {
    if (p.peek(1).kind !== 'end' && p.peek(1).key !== ';') p.accept('DATABASE');
    return { kind: 'use', database: p.name() };
  }
  if (p.accept('START', 'TRANSACTION')) return { kind: 'begin' };
  const control = p.acceptOneOf(['BEGIN', 'COMMIT', 'ROLLBACK']);
  if (!control) return undefined;
  p.accept('TRANSACTION');
  return { kind: control === 'BEGIN' ? 'begin' : control === 'COMMIT' ? 'commit' : 'rollback' };
}

function parseSet(p: Parser): SessionStatement {
  if (p.accept('TIME', 'ZONE')) {
    p.accept('=');
    return { kind: 'set', changes: [{ name: 'session_timezone', value: stringLiteral(p.string()) }] };
  }
  if (p.peek(1).key === '=' || !p.accept('ROLE')) return { kind: 'set', changes: parseSettings(p) };
  // There are no roles, so each of these words chooses none.
  if (p.acceptOneOf(['NONE', 'DEFAULT', 'ALL'])) return { kind: 'set', changes: [] };
  const role = p.token.kind === 'string' ? p.string() : p.name();
  throw new QueryError('UNKNOWN_ROLE', `There is no role \`${fromByteString(role)}\``);
}
