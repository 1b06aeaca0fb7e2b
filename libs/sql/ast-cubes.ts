/** The tree of statements about cubes. */
import type { Expr, Select, Setting, TableName } from './ast.ts';
import type { IfTaken } from './ast-statements.ts';

/** In all rules, a dimension is given by its alias or its expression. */
export interface AggregationGroup {
  readonly dimensions: readonly Expr[];
  /** Every cuboid of the group has these. */
  readonly mandatory: readonly Expr[];
  /** A cuboid that has a level has all those before it. */
  readonly hierarchies: readonly (readonly Expr[])[];
  /** A cuboid has all of a list, or none. */
  readonly joints: readonly (readonly Expr[])[];
}

/** What CREATE CUBE says after the name. */
export interface CubeDefinition {
  readonly query: Select;
  /** Dimensions that no cuboid stores: a query looks them up by their table's join key. */
  readonly derived: readonly Expr[];
  readonly groups: readonly AggregationGroup[];
  /** Built as they are listed. */
  readonly cuboids: readonly (readonly Expr[])[];
  /** The dimensions by which cuboids are sorted first. */
  readonly orderBy: readonly Expr[];
  readonly settings: readonly Setting[];
}

/** All that stands before AS, but the settings. */
export type CubeRules = Omit<CubeDefinition, 'query' | 'settings'>;

export type CubeCommand =
  | { readonly kind: 'modifyQuery'; readonly query: Select }
  | { readonly kind: 'modifyRules'; readonly rules: CubeRules }
  | { readonly kind: 'modifyOrder'; readonly dimensions: readonly Expr[] }
  | { readonly kind: 'add' | 'drop'; readonly element: 'DIMENSION' | 'MEASURE'; readonly expr: Expr }
  | { readonly kind: 'addCuboid' | 'dropCuboid'; readonly dimensions: readonly Expr[] }
  | { readonly kind: 'modifySettings'; readonly settings: readonly Setting[] }
  | { readonly kind: 'resetSettings'; readonly names: readonly string[] };

export type CubeStatement =
  | { readonly kind: 'createCube'; readonly table: TableName; readonly ifTaken: IfTaken; readonly cube: CubeDefinition }
  | { readonly kind: 'alterCube'; readonly table: TableName; readonly commands: readonly CubeCommand[] }
  | { readonly kind: 'dropCube'; readonly tables: readonly TableName[]; readonly ifExists: boolean }
  | { readonly kind: 'showCreateCube' | 'existsCube'; readonly table: TableName };

export type CubeBuildStatement =
  | { readonly kind: 'syncCube'; readonly table: TableName }
  /** Without a name, it is about every cube. */
  | { readonly kind: 'switchCubeBuilds'; readonly stopped: boolean; readonly table?: TableName };
