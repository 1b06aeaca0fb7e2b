/** What `readonly` and `allow_ddl` forbid. */
import { QueryError } from '#common';
import { isOn } from '#planner';
import type { Setting, Statement } from '#sql';
import { isWrite } from './dispatch.ts';
import { readOnlyLevel } from './statement-settings.ts';

const changesOnlyRows = /^(insert|commit|killQuery|dropResults|killJob|sync|switchMerges|switchCubeBuilds|checkTable)$/;

/** `reason` is set when the door itself forbids writes. */
export function requirePermitted(statement: Statement, settings: readonly Setting[], reason: string | undefined): void {
  if (!isWrite(statement) || statement.kind === 'set' || statement.kind === 'use') return;
  if (readOnlyLevel(settings) > 0)
    throw new QueryError(
      'READONLY',
      `Cannot execute query in readonly mode. ${reason ?? 'The setting readonly is on'}`,
    );
  if (!isOn(settings, 'allow_ddl', true) && !changesOnlyRows.test(statement.kind))
    throw new QueryError('QUERY_IS_PROHIBITED', 'Cannot execute query. DDL queries are prohibited by allow_ddl');
}
