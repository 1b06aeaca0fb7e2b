/**
 * Prints expressions and queries, which hold each other.
 *
 * Operators are printed as calls, unless marked. ClickHouse builds the same tree from both, so names, meaning and depth stay the same,
 * and no precedence can go wrong.
 */
import { invariant, QueryError } from '#common';
import type {
  ArrayJoin,
  Call,
  CommonTable,
  Expr,
  FrameBound,
  GroupBy,
  Join,
  Lambda,
  Matcher,
  OrderItem,
  Query,
  Select,
  SetOperation,
  TableExpr,
  Transformer,
  WindowSpec,
} from '../ast.ts';
import { quoteIdentifier, quoteString } from '../quote.ts';
import { checked, printLiteral, printNames, printPath, printSettings, printType, printWord } from './literals.ts';
import { hasOperator, printOperator } from './operators.ts';

/** Joins the parts that are present. */
export function words(...parts: readonly (string | false | undefined)[]): string {
  let text = '';
  for (const part of parts) if (part) text = text ? `${text} ${part}` : part;
  return text;
}

export function clause(keyword: string, expr: Expr | undefined): string | undefined {
  return expr && `${keyword} ${printExpr(expr)}`;
}

/** The result is one operand: aliases and lambdas come in parentheses. */
export function printExpr(expr: Expr): string {
  switch (expr.kind) {
    case 'literal':
      return printLiteral(expr);
    case 'identifier':
      return printPath(expr.path);
    case 'call':
      return expr.operator && hasOperator(expr) ? printOperator(expr, printExpr) : printCall(expr);
    case 'lambda':
    case 'alias':
      return `(${printItem(expr)})`;
    case 'subquery':
      return `(${printQuery(expr.query)})`;
    case 'matcher':
      return printMatcher(expr);
    case 'parameter':
      return `{${checked(expr.name, /^[\w$]+$/)}:${printType(expr.type)}}`;
  }
}

function printItem(expr: Expr): string {
  if (expr.kind === 'alias') return `${printExpr(expr.expr)} AS ${quoteIdentifier(expr.name)}`;
  return expr.kind === 'lambda' ? printLambda(expr) : printExpr(expr);
}

export function printList(exprs: readonly Expr[]): string {
  let text = '';
  for (const expr of exprs) text += text ? `, ${printItem(expr)}` : printItem(expr);
  return text;
}

/** Without the parentheses, the arguments before a lambda would become its parameters. */
function printLambda({ parameters, body }: Lambda): string {
  return `${printNames(parameters)} -> ${printExpr(body)}`;
}

function printCall(node: Call): string {
  const { name, args, parameters, nulls, over } = node;
  if (node.bracketed && !parameters && !nulls && over === undefined) {
    if (name === 'array') return `[${printList(args)}]`;
    if (name === 'tuple') return `(${printList(args)}${args.length === 1 ? ',' : ''})`;
  }
  let text = printWord(name);
  if (parameters) text += `(${printList(parameters)})`;
  text += printArguments(name, args);
  if (nulls) text += ` ${nulls} NULLS`;
  if (over !== undefined) text += ` OVER ${typeof over === 'string' ? quoteIdentifier(over) : printWindow(over)}`;
  return text;
}

function printArguments(name: string, args: readonly Expr[]): string {
  const [first] = args;
  if (args.length === 1 && first?.kind === 'subquery' && /^(?:view|exists)$/i.test(name)) return printExpr(first);
  // In a CAST, AS would introduce a type.
  if (args.length === 1 && first?.kind === 'alias' && /^cast$/i.test(name)) return `(${printExpr(first)})`;
  return `(${printList(args)})`;
}

function printMatcher({ qualifier, columns, transformers }: Matcher): string {
  const prefix = qualifier.length > 0 ? `${printPath(qualifier)}.` : '';
  const pattern = typeof columns === 'string' ? quoteString(columns) : columns && printList(columns);
  return [prefix + (pattern === undefined ? '*' : `COLUMNS(${pattern})`), ...transformers.map(printTransformer)].join(
    ' ',
  );
}

function printTransformer(transformer: Transformer): string {
  switch (transformer.kind) {
    case 'except': {
      const { strict, columns } = transformer;
      return words(
        'EXCEPT',
        strict && 'STRICT',
        typeof columns === 'string' ? `(${quoteString(columns)})` : printNames(columns),
      );
    }
    case 'replace':
      return words('REPLACE', transformer.strict && 'STRICT', `(${printList(transformer.items)})`);
    case 'apply': {
      const { fn, prefix } = transformer;
      // The kernel does not escape a prefix when it formats a query, and it parses some of what it formats.
      if (prefix && /['\\]/.test(prefix)) {
        throw new QueryError('BAD_ARGUMENTS', 'The prefix of APPLY cannot hold a quote or a backslash');
      }
      const applied =
        fn.kind === 'lambda'
          ? printLambda(fn)
          : printWord(fn.name) + (fn.parameters ? `(${printList(fn.parameters)})` : '');
      return `APPLY (${applied}${prefix === undefined ? '' : `, ${quoteString(prefix)}`})`;
    }
  }
}

function printWindow({ base, partitionBy, orderBy, frame }: WindowSpec): string {
  return `(${words(
    base !== undefined && quoteIdentifier(base),
    partitionBy.length > 0 && `PARTITION BY ${printList(partitionBy)}`,
    orderBy.length > 0 && `ORDER BY ${orderBy.map((item) => printOrderItem(item)).join(', ')}`,
    frame && `${frame.unit} BETWEEN ${printBound(frame.start)} AND ${printBound(frame.end)}`,
  )})`;
}

function printBound(bound: FrameBound): string {
  if (bound.kind === 'current') return 'CURRENT ROW';
  return `${bound.offset ? printExpr(bound.offset) : 'UNBOUNDED'} ${bound.kind === 'preceding' ? 'PRECEDING' : 'FOLLOWING'}`;
}

function printOrderItem({ expr, descending, nulls, collate, fill }: OrderItem, key = printItem(expr)): string {
  return words(
    key,
    descending && 'DESC',
    nulls && `NULLS ${nulls}`,
    collate !== undefined && `COLLATE ${quoteString(collate)}`,
    fill &&
      words(
        'WITH FILL',
        clause('FROM', fill.from),
        clause('TO', fill.to),
        clause('STEP', fill.step),
        clause('STALENESS', fill.staleness),
      ),
  );
}

export function printQuery(query: Query): string {
  return query.kind === 'select' ? printSelect(query) : printSetOperation(query);
}

function printSetOperation({ first, rest }: SetOperation): string {
  // `* EXCEPT` could be read as a transformer. But parentheses would stop WITH and SETTINGS from reaching the chain.
  const member = (query: Query, index: number) => {
    const nearExcept = rest[index - 1]?.operator === 'EXCEPT' || rest[index]?.operator === 'EXCEPT';
    const bare = query.kind === 'select' && (!nearExcept || query.with?.length || query.settings?.length);
    return bare ? printQuery(query) : `(${printQuery(query)})`;
  };
  const others = rest.map(({ operator, mode, query }, index) => words(operator, mode, member(query, index + 1)));
  return [member(first, 0), ...others].join(' ');
}

function printSelect(select: Select): string {
  const { from, joins = [], groupBy, windows, orderBy, interpolate, settings } = select;
  return words(
    !!select.with?.length && words('WITH', select.recursive && 'RECURSIVE', select.with.map(printWithItem).join(', ')),
    select.distinct ? 'SELECT DISTINCT' : 'SELECT',
    printList(select.columns),
    from && `FROM ${printTable(from)}${joins.map((join, index) => printJoin(join, joins[index - 1])).join('')}`,
    clause('PREWHERE', select.prewhere),
    clause('WHERE', select.where),
    groupBy && printGroupBy(groupBy),
    select.withTotals && 'WITH TOTALS',
    clause('HAVING', select.having),
    !!windows?.length &&
      `WINDOW ${windows.map(({ name, spec }) => `${quoteIdentifier(name)} AS ${printWindow(spec)}`).join(', ')}`,
    clause('QUALIFY', select.qualify),
    !!orderBy?.length && `ORDER BY ${printOrderBy(orderBy)}`,
    interpolate && printInterpolate(interpolate),
    printLimits(select),
    !!settings?.length && `SETTINGS ${printSettings(settings)}`,
  );
}

function printWithItem(item: CommonTable | Expr): string {
  if (item.kind !== 'commonTable') return printItem(item);
  const head = quoteIdentifier(item.name) + (item.columns ? printNames(item.columns) : '');
  return words(head, 'AS', item.materialized && 'MATERIALIZED', `(${printQuery(item.query)})`);
}

export function printTableSource(source: TableExpr['source']): string {
  switch (source.kind) {
    case 'table':
      return printPath(source.database === undefined ? [source.name] : [source.database, source.name]);
    case 'tableFunction':
      return printWord(source.name) + printArguments(source.name, source.args);
    case 'subquery':
      return printExpr(source);
  }
}

const ratio = /^\d+(?:\.\d*)?(?:e[+-]?\d+)?(?:\/\d+(?:\.\d*)?(?:e[+-]?\d+)?)?$/i;

function printTable({ source, alias, columnAliases, final, sample }: TableExpr): string {
  // A bare name before a list in parentheses would be a table function.
  const name = alias ?? (columnAliases && source.kind === 'table' ? source.name : undefined);
  return words(
    printTableSource(source),
    name !== undefined && `AS ${quoteIdentifier(name)}`,
    columnAliases && printNames(columnAliases),
    final && 'FINAL',
    sample && `SAMPLE ${checked(sample.size, ratio)}`,
    sample?.offset !== undefined && `OFFSET ${checked(sample.offset, ratio)}`,
  );
}

function printJoin(join: Join | ArrayJoin, previous: Join | ArrayJoin | undefined): string {
  if (join.kind === 'arrayJoin') return ` ${join.left ? 'LEFT ' : ''}ARRAY JOIN ${printList(join.items)}`;
  // After an ARRAY JOIN, a comma would add to its list.
  if (join.type === 'COMMA') return `${previous?.kind === 'arrayJoin' ? ' CROSS JOIN' : ','} ${printTable(join.table)}`;
  return ` ${words(
    // LOCAL is the default, and after a table it would be read as an alias.
    join.locality === 'GLOBAL' && 'GLOBAL',
    join.natural && 'NATURAL',
    join.strictness,
    `${join.type} JOIN ${printTable(join.table)}`,
    clause('ON', join.on),
    join.using && `USING (${printList(join.using)})`,
  )}`;
}

function printGroupBy(groupBy: GroupBy): string {
  if (groupBy.kind === 'sets')
    return `GROUP BY GROUPING SETS (${groupBy.sets.map((set) => `(${printList(set)})`).join(', ')})`;
  const { kind, keys } = groupBy;
  return words(
    keys.length > 0 && `GROUP BY ${keys === 'ALL' ? keys : printList(keys)}`,
    kind !== 'keys' && `WITH ${kind.toUpperCase()}`,
  );
}

function printOrderBy(items: readonly OrderItem[]): string {
  const [only] = items;
  const all =
    items.length === 1 && only?.expr.kind === 'identifier' && !only.quoted && only.expr.path.join('.') === 'ALL';
  return all ? printOrderItem(only, 'ALL') : items.map((item) => printOrderItem(item)).join(', ');
}

function printInterpolate(items: NonNullable<Select['interpolate']>): string {
  const list = items.map(({ column, expr }) => words(quoteIdentifier(column), clause('AS', expr))).join(', ');
  return list ? `INTERPOLATE (${list})` : 'INTERPOLATE';
}

function printLimits({ from, joins, limitBy, limit, offset, withTies }: Select): string {
  invariant(from || !joins?.length, 'A join needs a FROM clause');
  // ClickHouse takes no lone OFFSET after LIMIT BY, and after SAMPLE it would be the sample's.
  const last = joins?.at(-1);
  const sampled = (last ? last.kind === 'join' && last.table.sample : from?.sample) || undefined;
  const needsLimit = offset && (limitBy || (sampled && sampled.offset === undefined));
  return words(
    limitBy &&
      words(
        clause('LIMIT', limitBy.count),
        clause('OFFSET', limitBy.offset),
        `BY ${limitBy.by === 'ALL' ? 'ALL' : printList(limitBy.by)}`,
      ),
    clause('LIMIT', limit) ?? (needsLimit && 'LIMIT 9223372036854775807'),
    clause('OFFSET', offset),
    withTies && 'WITH TIES',
  );
}
