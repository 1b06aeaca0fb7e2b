export { definitionFor, rowsRead, sharedCuboids, withoutCoarser } from './advice/combine.ts';
export { type Need, needOf, starKeyOf, unknownValue } from './advice/needs.ts';
export { chooseCuboids, type Problem, smallTableRows } from './choice/choice.ts';
export { blindEstimates, type Sample, SampleEstimates } from './choice/estimates.ts';
export { maskOf, placesOf } from './choice/lattice.ts';
export { checkLimit, cubeLimits, type Rules, rulesOf } from './choice/rules.ts';
export { keepsSet, sizer, widthOf } from './choice/sizes.ts';
export { type Cover, coverOf, ownersOf } from './cover.ts';
export { type Cube, cubesIn, factOf, openCube, partsOf, piecesOf, tablesNamedBy } from './cube.ts';
export {
  type Cuboid,
  cuboidsOf,
  type Field,
  fromCuboid,
  fromRawRows,
  isWithin,
  localTable,
  rawRows,
  starTable,
} from './cuboid.ts';
export { altered } from './editing/alter.ts';
export { followingTables } from './editing/follow.ts';
export { type Measure, measureOf, rowCount } from './measures.ts';
export { asCubeError, type CubeModel, columnsIn, digest, joinKeysOf, layoutStampOf, modelOf } from './model.ts';
export { type Candidate, type Choice, candidatesOf, choose } from './routing/choose.ts';
export { type Alignment, plainYears, secondsPerDay } from './routing/grains.ts';
export { type Matcher, type Option, type Routable, routablesOf } from './routing/options.ts';
