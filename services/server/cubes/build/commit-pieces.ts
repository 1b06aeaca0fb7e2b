import type { Change, NewPart, Snapshot, Table } from '#catalog';
import { QueryError } from '#common';
import { openCube } from '#cube';
import { findTableById } from '#planner';
import type { Storage } from '../../context.ts';
import { commit, discard } from '../../writes/commit.ts';
import { idsOf } from './stock.ts';
import { type Built, surveyOf } from './survey-cube.ts';
import { keptOf } from './tidy.ts';

export const noCuboidFits =
  'No cuboid is expected to fit its max_bytes. Raise it with ALTER CUBE ... MODIFY SETTING, or take measures out';

export class OverBudget extends QueryError {
  /** Until queries read less than this, trying again is of no use. */
  readonly readBytes: number;

  constructor(bytes: number, bytesMax: number, readBytes: number) {
    const advice = 'Raise it with ALTER CUBE ... MODIFY SETTING, or take cuboids or measures out';
    super(
      'NOT_ENOUGH_SPACE',
      `The next build would take the cube to ${bytes} bytes, past its max_bytes of ${bytesMax}. ${advice}`,
    );
    this.readBytes = readBytes;
  }
}

/**
 * Adds those of the pieces that are still of use, and removes all that are not. A cube whose layout is out of date keeps
 * its pieces for the next layout, unless it `givesUp`.
 */
export async function commitPieces(
  storage: Storage & { readonly signal: AbortSignal },
  entry: Table,
  built: Built,
  givesUp = false,
): Promise<void> {
  let committed: readonly NewPart[] = [];
  const decide = (snapshot: Snapshot): Change[] => {
    committed = [];
    const table = findTableById(snapshot, entry);
    const cube = table && openCube(table, snapshot, storage.kernel.vocabulary);
    if (!cube || !(cube instanceof QueryError || cube.cuboids || givesUp)) return [];
    const survey = surveyOf(table, cube, built);
    const kept = new Set(keptOf(survey, built.pieces.length === 0));
    const { bytes } = survey.sizeOf([...kept]);
    if (bytes > survey.stock.bytesMax)
      throw new OverBudget(bytes, survey.stock.bytesMax, surveyOf(table, cube).readBytes);
    const had = new Set(table.pieces);
    const add = [...kept].filter((piece) => !had.has(piece));
    const remove = idsOf([...had].filter((piece) => !kept.has(piece)));
    const used = new Set(add.flatMap(({ partIds }) => partIds));
    committed = built.parts.filter(({ id }) => used.has(id));
    if (add.length + remove.length === 0) return [];
    const { id: tableId, schemaVersion } = table;
    return [{ kind: 'changePieces', tableId, schemaVersion, add, remove, parts: committed }];
  };
  await commit(storage, decide);
  await discard(
    storage,
    built.parts.filter((part) => !committed.includes(part)),
  );
}
