/** Gives every table in a stored query its database, so that the query means the same to every reader. */
import { lookupFunctions } from '#parts';
import {
  type Call,
  type Expr,
  identifier,
  mapChildren,
  mapSelect,
  type Query,
  stringLiteral,
  type TableExpr,
  type TableFunction,
} from '#sql';
import { commonTablesIn, commonTablesInBody } from './common-tables.ts';
import { visitDeep } from './deep.ts';
import { membership, nameIn, tableNamed, textOfName } from './name-arguments.ts';
import { findTable, type Namespace } from './names.ts';

/** The names that are values, and so not tables after IN. */
function valuesIn(query: Query, namespace: Namespace): Set<string> {
  const values = new Set<string>();
  visitDeep(query, {
    expr: (expr) => {
      for (const name of expr.kind === 'alias' ? [expr.name] : expr.kind === 'lambda' ? expr.parameters : [])
        values.add(name);
    },
    table: ({ source }) => {
      const table = source.kind === 'table' ? findTable(namespace, source) : undefined;
      for (const { name } of table?.schema.columns ?? []) values.add(name);
    },
  });
  return values;
}

export function qualifyLookup(call: Call, database: string): Call {
  if (!lookupFunctions.test(call.name) || call.args[0]?.kind === 'parameter') return call;
  const { database: own = database, name } = tableNamed(nameIn(call.args[0], database));
  return { ...call, args: call.args.with(0, stringLiteral(textOfName(own, name))) };
}

export function qualifyNames(whole: Query, { snapshot, database }: Namespace): Query {
  const namespace = { snapshot, database };
  const values = valuesIn(whole, namespace);
  const isTable = (name: string) => findTable(namespace, { kind: 'table', name }) !== undefined;

  function qualifyCall(call: Call, common: ReadonlySet<string>): Call {
    const set = membership.test(call.name) ? call.args[1] : undefined;
    const [name, rest] = set?.kind === 'identifier' ? set.path : [];
    if (name === undefined || rest !== undefined || common.has(name) || values.has(name) || !isTable(name))
      return qualifyLookup(call, database);
    return { ...call, args: call.args.with(1, identifier(database, name)) };
  }

  function expr(node: Expr, common: ReadonlySet<string>): Expr {
    if (node.kind === 'subquery') return { ...node, query: query(node.query, common) };
    return mapChildren(node.kind === 'call' ? qualifyCall(node, common) : node, (child) => expr(child, common));
  }

  function tableFunction(source: TableFunction, common: ReadonlySet<string>): TableFunction {
    const own = stringLiteral(database);
    const isCurrent = (argument: Expr) => argument.kind === 'call' && argument.name === 'currentDatabase';
    const args = source.args.map((argument) => (isCurrent(argument) ? own : expr(argument, common)));
    const qualified = (at: number) => {
      const argument = args[at];
      if (args.length !== at + 1 || (argument?.kind !== 'identifier' && argument?.kind !== 'literal')) return args;
      const { database: given = database, name } = tableNamed(nameIn(argument, database));
      return args.with(at, stringLiteral(textOfName(given, name)));
    };
    if (source.name === 'merge') return { ...source, args: args.length === 1 ? [own, ...args] : args };
    if (source.name === 'dictionary') return { ...source, args: qualified(0) };
    if (/^cluster(AllReplicas)?$/.test(source.name)) return { ...source, args: qualified(1) };
    const view = findTable(namespace, { kind: 'table', name: source.name });
    const isView = view?.schema.kind === 'view' && view.schema.columns.length === 0;
    return { ...source, name: isView ? `${database}.${source.name}` : source.name, args };
  }

  function table(node: TableExpr, common: ReadonlySet<string>): TableExpr {
    const { source } = node;
    if (source.kind === 'subquery') return { ...node, source: { ...source, query: query(source.query, common) } };
    if (source.kind === 'tableFunction') return { ...node, source: tableFunction(source, common) };
    return source.database !== undefined || common.has(source.name)
      ? node
      : { ...node, source: { ...source, database } };
  }

  function query(node: Query, outer: ReadonlySet<string>): Query {
    const common = commonTablesIn(node, outer);
    if (node.kind === 'setOperation') {
      const rest = node.rest.map((branch) => ({ ...branch, query: query(branch.query, common) }));
      return { ...node, first: query(node.first, outer), rest };
    }
    return mapSelect(node, {
      expr: (item) => expr(item, common),
      table: (item) => table(item, common),
      query: (body) => query(body, commonTablesInBody(body, node, outer)),
    });
  }

  return query(whole, new Set());
}
