/** What a cube's rules and settings say, with each dimension as its place among the stored ones. */
import { present, QueryError } from '#common';
import { wholeNumber } from '#planner';
import { type AggregationGroup, type CubeDefinition, type Expr, fromByteString } from '#sql';
import type { CubeModel } from '../model.ts';

export const cubeLimits = {
  dimensionsMax: 64,
  /** Stored columns: an average takes two. */
  measuresMax: 256,
  tablesMax: 16,
  groupsMax: 32,
  cuboidsMax: 256,
} as const;

export type Places = readonly number[];

export interface Group {
  readonly mandatory: Places;
  /**
   * The other dimensions. A cuboid of the group has the first levels of each chain, perhaps none. A hierarchy is a
   * chain, and a joint or a free dimension is a chain of one level.
   */
  readonly chains: readonly (readonly Places[])[];
}

export interface CubeSettings {
  readonly bytesMax?: number;
  readonly cuboidsMax?: number;
}

export interface Rules extends CubeSettings {
  readonly groups: readonly Group[];
  readonly cuboids: readonly Places[];
  readonly orderBy: Places;
}

const bad = (message: string) => new QueryError('BAD_ARGUMENTS', fromByteString(message));

export function checkLimit(what: string, count: number, max: number): void {
  if (count > max) throw bad(`A cube can have at most ${max} ${what}, and this one has ${count}`);
}

export function checkSettingNames(names: readonly string[]): void {
  const unknown = names.find((name) => name !== 'max_bytes' && name !== 'max_cuboids');
  if (unknown === undefined) return;
  const message = `A cube has the settings max_bytes and max_cuboids, and not ${fromByteString(unknown)}`;
  throw new QueryError('UNKNOWN_SETTING', message);
}

function settingsOf({ settings }: CubeDefinition): CubeSettings {
  checkSettingNames(settings.map(({ name }) => name));
  const [bytesMax, cuboidsMax] = [wholeNumber(settings, 'max_bytes'), wholeNumber(settings, 'max_cuboids')];
  if (bytesMax === 0) throw bad('max_bytes must be above 0');
  if (cuboidsMax === 0 || (cuboidsMax ?? 0) > cubeLimits.cuboidsMax)
    throw bad(`max_cuboids must be from 1 to ${cubeLimits.cuboidsMax}`);
  return { bytesMax, cuboidsMax };
}

type Dimensions = Pick<CubeModel, 'dimensions' | 'placesOf'>;

const placesIn = (list: readonly Expr[], model: Dimensions) => [...new Set(list.flatMap((it) => model.placesOf(it)))];

function groupOf({ dimensions, mandatory, hierarchies, joints }: AggregationGroup, model: Dimensions): Group {
  const members = placesIn(dimensions, model);
  const free = new Set(members);
  const take = (list: readonly Expr[]) =>
    placesIn(list, model).map((place) => {
      const { name } = present(model.dimensions[place]);
      if (!members.includes(place)) throw bad(`The dimension ${name} is in a rule of a GROUP that does not list it`);
      if (!free.delete(place)) throw bad(`The dimension ${name} is in two rules of one GROUP, or twice in a HIERARCHY`);
      return place;
    });
  if ([...hierarchies, ...joints].some((list) => list.length < 2))
    throw bad('A HIERARCHY or a JOINT needs at least two dimensions');
  const always = take(mandatory);
  const ruled = [
    ...hierarchies.map((levels) => levels.map((level) => take([level]))),
    ...joints.map((it) => [take(it)]),
  ];
  return { mandatory: always, chains: [...ruled, ...[...free].map((place) => [[place]])] };
}

/** Throws what is wrong with them. A derived dimension stands for its keys. */
export function rulesOf(definition: CubeDefinition, model: Dimensions): Rules {
  const settings = settingsOf(definition);
  checkLimit('dimensions', model.dimensions.length + definition.derived.length, cubeLimits.dimensionsMax);
  checkLimit('groups', definition.groups.length, cubeLimits.groupsMax);
  checkLimit('cuboids', definition.cuboids.length, settings.cuboidsMax ?? cubeLimits.cuboidsMax);
  return {
    ...settings,
    groups: definition.groups.map((group) => groupOf(group, model)),
    cuboids: definition.cuboids.map((list) => placesIn(list, model)),
    orderBy: placesIn(definition.orderBy, model),
  };
}
