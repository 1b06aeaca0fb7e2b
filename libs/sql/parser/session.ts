/** Statements that change a session. */
import type { SessionStatement } from '../ast-session.ts';
import type { Parser } from './cursor.ts';
import { parseSettings } from './literals.ts';

export function parseSessionStatement(p: Parser): SessionStatement | undefined {
  if (p.accept('SET')) return { kind: 'set', changes: parseSettings(p) };
  if (p.accept('USE')) return { kind: 'use', database: p.name() };
  if (p.accept('START', 'TRANSACTION')) return { kind: 'begin' };
  const control = p.acceptOneOf(['BEGIN', 'COMMIT', 'ROLLBACK']);
  if (!control) return undefined;
  p.accept('TRANSACTION');
  return { kind: control === 'BEGIN' ? 'begin' : control === 'COMMIT' ? 'commit' : 'rollback' };
}
