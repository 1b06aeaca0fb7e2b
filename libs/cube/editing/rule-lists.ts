import type { CubeDefinition, Expr } from '#sql';

/** Changes every list of dimensions in the rules. A rule that is left with too few to mean anything goes. */
export function mapRuleLists(cube: CubeDefinition, map: (list: readonly Expr[]) => readonly Expr[]): CubeDefinition {
  const ofSeveral = (lists: readonly (readonly Expr[])[]) => lists.map(map).filter(({ length }) => length > 1);
  const groups = cube.groups.map(({ dimensions, mandatory, hierarchies, joints }) => ({
    dimensions: map(dimensions),
    mandatory: map(mandatory),
    hierarchies: ofSeveral(hierarchies),
    joints: ofSeveral(joints),
  }));
  return {
    ...cube,
    derived: map(cube.derived),
    groups: groups.filter(({ dimensions }) => dimensions.length > 0),
    cuboids: cube.cuboids.map(map),
    orderBy: map(cube.orderBy),
  };
}
