export { asOperators, queryAsOperators } from './as-operators.ts';
export type * from './ast.ts';
export type * from './ast-cubes.ts';
export type * from './ast-session.ts';
export type * from './ast-statements.ts';
export type * from './ast-tables.ts';
export type * from './ast-views.ts';
export {
  allOf,
  anyOf,
  boolLiteral,
  call,
  floatLiteral,
  identifier,
  integerLiteral,
  nullLiteral,
  stringLiteral,
} from './build.ts';
export { fromByteString, toByteString } from './bytes.ts';
export { unescapeText } from './escaped-text.ts';
export { checkTreeLimits, limits } from './limits.ts';
export {
  parseColumnDefinitions,
  parseExpression,
  parseStatement,
  parseTableDefinition,
  splitAtEngine,
} from './parse.ts';
export { cubeClauses, printCube } from './printer/cubes.ts';
export { printSettings, printType } from './printer/literals.ts';
export { printExpr, printQuery, printTableSource } from './printer/queries.ts';
export { printCodecs, printEngine, printSchemaCommand, printTableDefinition } from './printer/tables.ts';
export { printDictionary, printView } from './printer/views.ts';
export { quoteIdentifier, quoteString } from './quote.ts';
export {
  childrenOf,
  conjunctsOf,
  expressionsOf,
  hasSubquery,
  mapChildren,
  mapList,
  mapSelect,
  type SelectMappers,
  update,
} from './walk.ts';
export { mapCommand, mapDefinition } from './walk-tables.ts';
export { parseWrittenDefinition, showName, textAfter } from './written-text.ts';
