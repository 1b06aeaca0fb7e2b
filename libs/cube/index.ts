export { type Cover, coverOf, ownersOf } from './cover.ts';
export { type Cube, cubesIn, factOf, openCube, partsOf, piecesOf, tablesNamedBy } from './cube.ts';
export {
  allOf,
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
export { type Measure, measureOf, rowCount } from './measures.ts';
export { asCubeError, type CubeModel, columnsIn, digest, joinKeysOf, layoutStampOf, modelOf } from './model.ts';
export { checkLimit, cubeLimits, type Rules, rulesOf } from './rules.ts';
