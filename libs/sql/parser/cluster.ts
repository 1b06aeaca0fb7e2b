/** Statements about warehouses, running queries and jobs. */
import { QueryError } from '#common';
import type { StatementBody } from '../ast-statements.ts';
import type { Parser } from './cursor.ts';
import { skipCluster } from './ddl.ts';
import { parseSettings } from './literals.ts';

const switchTo = (name: string, suspended: boolean): StatementBody => ({
  kind: 'alterWarehouse',
  name,
  suspended,
  changes: [],
});

function parseWarehouse(p: Parser): StatementBody | undefined {
  if (p.accept('CREATE', 'WAREHOUSE')) {
    const ifNotExists = p.accept('IF', 'NOT', 'EXISTS');
    return {
      kind: 'createWarehouse',
      name: p.name(),
      ifNotExists,
      options: p.accept('SETTINGS') ? parseSettings(p) : [],
    };
  }
  if (p.accept('DROP', 'WAREHOUSE')) {
    const ifExists = p.accept('IF', 'EXISTS');
    return { kind: 'dropWarehouse', name: p.name(), ifExists };
  }
  if (p.accept('SUSPEND', 'WAREHOUSE')) return switchTo(p.name(), true);
  if (p.accept('RESUME', 'WAREHOUSE')) return switchTo(p.name(), false);
  if (!p.accept('ALTER', 'WAREHOUSE')) return undefined;
  const name = p.name();
  const action = p.accept('MODIFY', 'SETTING') ? 'SETTINGS' : p.expectOneOf(['SETTINGS', 'SUSPEND', 'RESUME']);
  return action === 'SETTINGS'
    ? { kind: 'alterWarehouse', name, changes: parseSettings(p) }
    : switchTo(name, action === 'SUSPEND');
}

export function parseClusterStatement(p: Parser): StatementBody | undefined {
  if (p.at('KILL', 'MUTATION')) {
    throw new QueryError(
      'NOT_IMPLEMENTED',
      'KILL MUTATION is not supported. A mutation lasts as long as its statement, so use KILL QUERY',
    );
  }
  const kind = p.accept('KILL', 'QUERY') ? 'killQuery' : p.accept('KILL', 'JOB') && 'killJob';
  if (!kind) return parseWarehouse(p);
  skipCluster(p);
  p.expect('WHERE');
  const where = p.expression();
  return { kind, where, mode: p.acceptOneOf(['SYNC', 'ASYNC', 'TEST']) ?? 'ASYNC' };
}
