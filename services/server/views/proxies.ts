import { clusterTarget } from '#planner';
import { type Engine, type Statement, stringLiteral, type TableFunction } from '#sql';

type CreateTable = Statement & { kind: 'createTable' };

function engineFor({ name, args }: TableFunction, database: string): Engine | undefined {
  if (name === 'merge') return { name: 'Merge', args };
  const target = /^cluster(AllReplicas)?$/.test(name) ? clusterTarget(args.slice(1), database) : undefined;
  if (target?.kind !== 'table') return undefined;
  return {
    name: 'Distributed',
    args: [...args.slice(0, 1), ...[target.database ?? database, target.name].map(stringLiteral)],
  };
}

function functionFor({ name, args }: Engine): TableFunction | undefined {
  if (name === 'Merge') return { kind: 'tableFunction', name: 'merge', args };
  return name === 'Distributed' ? { kind: 'tableFunction', name: 'cluster', args: args.slice(0, 3) } : undefined;
}

/** `AS merge(...)` makes a Merge table and not a copy, and a Merge or Distributed table can leave its columns out. */
export function withProxySpelledOut(statement: CreateTable, database: string): CreateTable {
  const { as, definition } = statement;
  const engine = as?.kind === 'tableFunction' && !definition.engine ? engineFor(as, database) : undefined;
  if (engine) return { ...statement, definition: { ...definition, engine }, empty: true };
  const source =
    !as && definition.columns.length === 0 && definition.engine ? functionFor(definition.engine) : undefined;
  return source ? { ...statement, as: source, empty: true } : statement;
}
