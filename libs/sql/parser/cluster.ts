/** Statements about warehouses, transactions and running queries. */
import type { StatementBody } from '../ast.ts';
import { notImplemented, type Parser } from './cursor.ts';
import { parseSettings } from './literals.ts';
import { parseTableName } from './tables.ts';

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
  if (p.accept('SHOW', 'WAREHOUSES')) return { kind: 'showWarehouses' };
  if (p.accept('SHOW', 'PROCESSLIST')) return { kind: 'showProcesses' };
  if (p.accept('UNDROP', 'TABLE')) return { kind: 'undropTable', table: parseTableName(p) };
  if (p.accept('START', 'TRANSACTION')) return { kind: 'begin' };
  const control = p.acceptOneOf(['BEGIN', 'COMMIT', 'ROLLBACK']);
  if (control) {
    p.accept('TRANSACTION');
    return { kind: control === 'BEGIN' ? 'begin' : control === 'COMMIT' ? 'commit' : 'rollback' };
  }
  if (!p.accept('KILL', 'QUERY')) return parseWarehouse(p);
  if (p.at('ON', 'CLUSTER')) notImplemented('ON CLUSTER');
  p.expect('WHERE');
  const where = p.expression();
  return { kind: 'killQuery', where, mode: p.acceptOneOf(['SYNC', 'ASYNC', 'TEST']) ?? 'ASYNC' };
}
