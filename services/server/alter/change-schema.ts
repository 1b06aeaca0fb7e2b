/** Commits a new schema, together with the parts that had to be written again for it. Inserts go on meanwhile. */
import { type Change, everyPartOf, type NewPart, type Part, type Snapshot, type Table, type Version } from '#catalog';
import { needsRewrite } from '#parts';
import type { SchemaCommand } from '#sql';
import type { Context } from '../context.ts';
import { alteredSchema } from '../schema/altered-schema.ts';
import { snapshotUntil } from '../snapshots.ts';
import { alteredView } from '../views/alter-view.ts';
import { commit, Overtaken, sameTable, untilFirst, withUploads } from '../writes/commit.ts';
import { whileLocked } from '../writes/locks.ts';
import { forEachPart, Rewriter } from '../writes/rewrite.ts';
import { writeWarehouse } from '../writes/write.ts';

/** Rounds that catch up with inserts before the last, during which their commits wait. */
const openRounds = 2;

export async function changeSchema(
  commands: readonly SchemaCommand[],
  text: string,
  table: Table,
  context: Context,
): Promise<Version | undefined> {
  const { catalog, signal } = context;
  const schema = await (table.schema.kind
    ? alteredView(table, commands, context, alteredSchema)
    : alteredSchema(table, commands, context));
  const target = { ...table, schema };
  const converted = new Map<string, NewPart[]>();
  const isPending = (part: Part) => !converted.has(part.id) && needsRewrite(part, table.schema, schema);

  const decide = (snapshot: Snapshot): Change[] => {
    const current = sameTable(table, snapshot);
    if (everyPartOf(current).some(isPending)) throw new Overtaken();
    const { id: tableId, schemaVersion, dataVersion, parts, detachedParts = [] } = current;
    const replace = (kind: 'changeParts' | 'changeDetached') => (part: Part) => {
      const add = converted.get(part.id);
      return add
        ? {
            kind,
            tableId,
            add: add.map((it, index) => ({ ...it, name: index === 0 ? part.name : undefined })),
            remove: [part.id],
          }
        : [];
    };
    return [
      { kind: 'alterTable', tableId, schemaVersion, dataVersion, set: { schema } },
      ...(converted.size > 0 ? [{ kind: 'noteMutation', tableId, command: text } as const] : []),
      ...parts.flatMap(replace('changeParts')),
      ...detachedParts.flatMap(replace('changeDetached')),
    ];
  };

  return withUploads(context, async (keep) => {
    const rewriter = new Rewriter(context, { ...context, warehouse: writeWarehouse(context) }, keep);
    async function catchUp(): Promise<void> {
      const snapshot = await snapshotUntil(catalog, signal);
      const from = sameTable(table, snapshot);
      await forEachPart(everyPartOf(from).filter(isPending), async (part) => {
        converted.set(part.id, await rewriter.convert(part, from, target, 'id'));
      });
    }
    for (let round = 0; round < openRounds; round++) await catchUp();
    const finish = () => catchUp().then(() => commit(context, decide));
    return whileLocked(context, 'committing', table, () => untilFirst(finish));
  });
}
