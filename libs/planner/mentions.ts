import { childrenOf, type Expr, mapSelect, type Select } from '#sql';
import { visitDeep } from './deep.ts';

/** What a SELECT may want of its tables, found without resolving a name. */
export interface Mentions {
  /** Each identifier, with its dots. */
  readonly names: ReadonlySet<string>;
  /** Whether it takes columns without naming them. */
  readonly isWholesale: boolean;
}

function hasMatcher(expr: Expr): boolean {
  const isCount = expr.kind === 'call' && expr.name.toLowerCase() === 'count';
  return (
    expr.kind === 'matcher' || childrenOf(expr).some((it) => !(isCount && it.kind === 'matcher') && hasMatcher(it))
  );
}

export function mentionsOf(select: Select): Mentions {
  const names = new Set<string>();
  let isWholesale = select.joins?.some((join) => join.kind === 'join' && join.natural) ?? false;
  visitDeep(select, {
    expr: (expr) => {
      if (expr.kind === 'identifier') names.add(expr.path.join('.'));
      // From a subquery, a qualifier can reach this SELECT's tables.
      isWholesale ||= expr.kind === 'matcher' && expr.qualifier.length > 0;
    },
  });
  mapSelect(select, {
    expr: (expr) => {
      isWholesale ||= hasMatcher(expr);
      return expr;
    },
  });
  return { names, isWholesale };
}
