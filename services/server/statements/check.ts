/** CHECK TABLE reads each part's object, and compares every block with its checksum. */
import { mkdir, rm } from 'node:fs/promises';
import type { Part } from '#catalog';
import { QueryError } from '#common';
import { partName, unpackPart } from '#parts';
import { isOn, requireTable } from '#planner';
import { type Statement, toByteString } from '#sql';
import { partsNamed } from '../alter/partition-names.ts';
import type { Context, Outcome } from '../context.ts';
import { forEachPart } from '../writes/rewrite.ts';
import { answerWith } from './select.ts';

async function damageOf(part: Part, { kernel, store, signal }: Context): Promise<string> {
  signal.throwIfAborted();
  const { path } = (await kernel.process()).scratchFile();
  try {
    await mkdir(path);
    await unpackPart(store, part, path);
    return '';
  } catch (error) {
    if (
      error instanceof QueryError &&
      /^(CHECKSUM_DOESNT_MATCH|FILE_DOESNT_EXIST|CORRUPTED_DATA)$/.test(error.codeName)
    )
      return toByteString(error.message);
    throw error;
  } finally {
    await rm(path, { recursive: true, force: true });
  }
}

export async function checkTable(statement: Statement & { kind: 'checkTable' }, context: Context): Promise<Outcome> {
  const table = requireTable(context, statement.table);
  const parts = await partsNamed(statement.partition, table, context);
  const damages = await forEachPart(parts, (part) => damageOf(part, context));
  if (isOn(context.settings, 'check_query_single_value_result', false)) {
    return answerWith('result UInt8', [[Number(damages.every((damage) => !damage))]], context);
  }
  const rows = parts.map((part, index) => [partName(part), Number(!damages[index]), damages[index] ?? '']);
  return answerWith('part_path String, is_passed UInt8, message String', rows, context);
}
