/** ALTER TABLE, DELETE FROM and UPDATE. Each run of commands of one sort is one commit, made before the answer. */
import type { Table, Version } from '#catalog';
import { isOn, requireTable } from '#planner';
import type { AlterCommand, MutationCommand, PartitionCommand, SchemaCommand, Statement } from '#sql';
import type { Context, Outcome } from '../context.ts';
import { snapshotUntil } from '../snapshots.ts';
import { currentTable, untilFirst } from '../writes/commit.ts';
import { whileLocked } from '../writes/locks.ts';
import { changeSchema } from './change-schema.ts';
import { mutate } from './mutate.ts';
import { changePartition } from './partitions.ts';

type Step = (table: Table, context: Context) => Promise<Version | undefined>;

const isMutation = (command: AlterCommand): command is MutationCommand =>
  /^(update|delete|clear|materialize)/.test(command.kind);
const isAboutPartition = (command: AlterCommand): command is PartitionCommand =>
  'partition' in command && !isMutation(command);

const textBytesMax = 1000;

function stepsOf({ commands, text: whole }: Statement & { kind: 'alter' }, context: Context): Step[] {
  const text = whole.slice(0, textBytesMax);
  const steps: Step[] = [];
  let [schema, mutations]: [SchemaCommand[], MutationCommand[]] = [[], []];
  for (const command of commands) {
    if (isAboutPartition(command)) {
      [schema, mutations] = [[], []];
      steps.push((table, scope) => changePartition(command, table, scope));
    } else if (isMutation(command)) {
      const run = mutations;
      schema = [];
      if (run.push(command) === 1) steps.push((table, scope) => mutate(run, text, table, scope));
    } else {
      const run = schema;
      mutations = [];
      if (run.push(command) === 1) steps.push((table, scope) => changeSchema(run, text, table, scope));
    }
  }
  const setsTtl = commands.some(
    (it) =>
      (it.kind === 'modifyTtl' && it.ttl.some(({ kind }) => kind !== 'move')) || ('column' in it && it.column.ttl),
  );
  if (setsTtl && isOn(context.settings, 'materialize_ttl_after_modify', true)) {
    steps.push((table, scope) => mutate([{ kind: 'materializeTtl' }], 'MATERIALIZE TTL', table, scope));
  }
  return steps;
}

export function alter(statement: Statement & { kind: 'alter' }, context: Context): Promise<Outcome> {
  const { catalog, signal } = context;
  const named = requireTable({ ...context, snapshot: catalog.latest() }, statement.table);
  return whileLocked(context, 'altering', named, async () => {
    let version: Version | undefined;
    for (const step of stepsOf(statement, context)) {
      const attempt = async () => {
        const snapshot = await snapshotUntil(catalog, signal);
        return step(currentTable(named, snapshot), { ...context, snapshot });
      };
      version = (await untilFirst(attempt)) ?? version;
    }
    return { kind: 'done', version };
  });
}
