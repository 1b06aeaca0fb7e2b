/** What follows the name in CREATE CUBE. */
import type { Expr } from '../ast.ts';
import type { CubeDefinition } from '../ast-cubes.ts';
import { printSettings } from './literals.ts';
import { printExpr, printQuery, words } from './queries.ts';

/** Those before AS. */
export function cubeClauses(
  { derived, groups, cuboids, orderBy, settings }: CubeDefinition,
  print: (dimension: Expr) => string = printExpr,
): string[] {
  const list = (keyword: string, dimensions: readonly Expr[]) => `${keyword} (${dimensions.map(print).join(', ')})`;
  const unlessEmpty = (keyword: string, dimensions: readonly Expr[]) =>
    dimensions.length > 0 ? [list(keyword, dimensions)] : [];
  return [
    ...unlessEmpty('DERIVED', derived),
    ...groups.map(({ dimensions, mandatory, hierarchies, joints }) =>
      words(
        list('GROUP', dimensions),
        ...unlessEmpty('MANDATORY', mandatory),
        ...hierarchies.map((levels) => list('HIERARCHY', levels)),
        ...joints.map((members) => list('JOINT', members)),
      ),
    ),
    ...cuboids.map((dimensions) => list('CUBOID', dimensions)),
    ...unlessEmpty('ORDER BY', orderBy),
    ...(settings.length > 0 ? [`SETTINGS ${printSettings(settings)}`] : []),
  ];
}

export const printCube = (cube: CubeDefinition) => words(...cubeClauses(cube), `AS ${printQuery(cube.query)}`);
