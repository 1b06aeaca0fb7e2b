/** The tree of statements about cubes. */
import type { Expr, Select, Setting } from './ast.ts';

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
