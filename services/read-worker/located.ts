import { groupBy } from '#common';
import type { RowPlace } from '#engine';
import type { Mount } from '#parts';
import { anyOf, call, identifier, integerLiteral, printQuery, type Query, type Select, stringLiteral } from '#sql';
import { canStopClock } from './inner/surroundings.ts';

/** An alias could hide the names by which the rows are given, and a later time could filter them out. */
export const canBePlaced = (query: Query) => !printQuery(query).match(/\b_part(_offset)?\b/) && canStopClock(query);

/** The same SELECT, over these rows alone. The kernel then reads only the granules that hold them. */
export function overPlaces(select: Select, places: readonly RowPlace[], mount: Mount): Select {
  const inPart = ([name, own]: [string, RowPlace[]]) =>
    call(
      'and',
      call('equals', identifier('_part'), stringLiteral(name)),
      call('in', identifier('_part_offset'), call('array', ...own.map(({ offset }) => integerLiteral(offset)))),
    );
  const parts = [...groupBy(places, ({ part }) => mount.nameOf(part))].map(inPart);
  const isPlaced = anyOf(parts) ?? integerLiteral(0);
  return { ...select, where: select.where ? call('and', isPlaced, select.where) : isPlaced };
}
