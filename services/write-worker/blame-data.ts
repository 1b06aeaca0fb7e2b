/** Rewords the kernel's errors from reading an INSERT's data. */
import { QueryError } from '#common';

/** Decoders report damaged input under codes that otherwise mean a fault of the server, which clients retry. */
const damage = /^(STD_EXCEPTION|UNKNOWN_EXCEPTION|CORRUPTED_DATA|CHECKSUM_DOESNT_MATCH)$/;

/** After the row's number, the kernel lists every column of that row and of the one before, up to the fault. */
function summarized(message: string): string {
  const [, cause, row, listing = ''] = /^(.*?):? \(at row (\d+)\)\n(.*)$/s.exec(message) ?? [];
  if (cause === undefined) return message;
  const ofRow = listing.split(/^Row \d+:$/m).at(-1) ?? '';
  const column = [...ofRow.matchAll(/^Column \d+, +name: (.*?), +type: /gm)].at(-1)?.[1];
  const detail = /ERROR: (.*)/.exec(ofRow)?.[1];
  return `${cause} (at row ${row}${column === undefined ? '' : `, column ${column}`})${detail ? `: ${detail}` : ''}`;
}

export function blameData(error: unknown, format: string): never {
  if (!(error instanceof QueryError)) throw error;
  const message = summarized(error.message);
  if (damage.test(error.codeName))
    throw new QueryError('INCORRECT_DATA', `The data is not valid ${format}: ${message}`);
  const isCutShort = error.codeName === 'ATTEMPT_TO_READ_AFTER_EOF';
  throw error.reworded(isCutShort ? `The data ends inside its last row. ${message}` : message);
}
