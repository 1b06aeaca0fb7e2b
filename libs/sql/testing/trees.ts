/** Generators of every kind of node, in the form that the parser gives it. */
import fc, { type Arbitrary } from 'fast-check';
import { boolLiteral, floatLiteral, integerLiteral, nullLiteral, stringLiteral } from '../build.ts';
import type { Expr, Query, Select, TableDefinition } from '../index.ts';

type Fields = Record<string, Arbitrary<unknown>>;

function node<T = unknown>(required: Fields, optional: Fields = {}): Arbitrary<T> {
  const options = { requiredKeys: Object.keys(required), noNullPrototype: true };
  return fc.record({ ...required, ...optional }, options) as Arbitrary<T>;
}

const is = fc.constantFrom;
const flag = fc.boolean();
const some = <T>(item: Arbitrary<T>) => fc.array(item, { minLength: 1, maxLength: 2 });
const any = <T>(item: Arbitrary<T>) => fc.array(item, { maxLength: 2 });

const fragment = fc.oneof(
  is("'", '`', '"', '\\', '\\x', '--', '/*', '$$', ')', ', ', ';', '\n', '\0', '{', ' AS '),
  fc.integer({ min: 0, max: 255 }).map((byte) => String.fromCharCode(byte)),
);
export const bytes = fc.array(fragment, { maxLength: 4 }).map((parts) => parts.join(''));
const keyword = is('select', 'from', 'NULL', 'not', 'all', 'distinct', 'case', 'interval', 'columns', 'values', 'inf');
export const name = fc.oneof(
  is('a', 'b'),
  keyword,
  bytes.filter((text) => text !== ''),
);

const literal = fc.oneof(
  is(nullLiteral),
  flag.map(boolLiteral),
  bytes.map(stringLiteral),
  fc.bigInt({ min: -(2n ** 65n), max: 2n ** 65n }).map(integerLiteral),
  fc.double().map(floatLiteral),
);
const identifier = node({ kind: is('identifier'), path: some(name) });
const type = is('UInt8', 'Array(Nullable(String))', "Enum8('\\xFF\\'' = -1)", 'Tuple(`a b` DOUBLE PRECISION, c Date)');
const map = node({
  kind: is('call'),
  name: is('map'),
  args: any(fc.tuple(literal, literal)).map((pairs) => pairs.flat()),
});
const settings = some(node({ name, value: fc.oneof(literal, map, is(undefined)) }));
const tableName = node({ kind: is('table'), name }, { database: name });
const leaf = fc.oneof(literal, identifier, node({ kind: is('parameter'), name: is('p'), type })) as Arbitrary<Expr>;

function orderItem(expr: Arbitrary<Expr>) {
  const fill = node({}, { from: expr, to: expr, step: expr, staleness: expr });
  return node({ expr, descending: flag }, { nulls: is('FIRST', 'LAST'), collate: bytes, fill });
}

function windowSpec(expr: Arbitrary<Expr>) {
  const bound = fc.oneof(node({ kind: is('current') }), node({ kind: is('preceding', 'following') }, { offset: expr }));
  const frame = node({ unit: is('ROWS', 'RANGE', 'GROUPS'), start: bound, end: bound });
  return node({ partitionBy: any(expr), orderBy: any(orderItem(expr)) }, { base: name, frame });
}

function exprOver(inner: Arbitrary<Expr>, query?: Arbitrary<Query>): Arbitrary<Expr> {
  const lambda = node({ kind: is('lambda'), parameters: any(name), body: inner });
  const aliased = node({
    kind: is('alias'),
    name,
    expr: inner.filter(({ kind }) => kind !== 'alias' && kind !== 'matcher'),
  });
  const applied = node({ kind: is('call'), name, args: is([]) }, { parameters: some(inner) });
  const transformer = fc.oneof(
    node({ kind: is('except'), strict: flag, columns: fc.oneof(bytes, some(name)) }),
    node({ kind: is('replace'), strict: flag, items: some(aliased) }),
    node({ kind: is('apply'), fn: fc.oneof(applied, lambda) }, { prefix: bytes.filter((text) => !/['\\]/.test(text)) }),
  );
  const modifiers = { parameters: any(inner), nulls: is('RESPECT', 'IGNORE'), over: fc.oneof(name, windowSpec(inner)) };
  return fc.oneof(
    { weight: 5, arbitrary: leaf },
    node({ kind: is('call'), name, args: any(inner) }, modifiers),
    node({ kind: is('call'), name: is('array', 'tuple'), args: any(inner) }, { bracketed: is(true) }),
    lambda,
    aliased,
    node(
      { kind: is('matcher'), qualifier: any(name), transformers: any(transformer) },
      { columns: fc.oneof(bytes, some(identifier)) },
    ),
    query ? node({ kind: is('subquery'), query }) : leaf,
  ) as Arbitrary<Expr>;
}

/** Drops the combinations that SQL cannot spell. */
function spellable(select: Select): Select {
  const { recursive, joins, offset, withTies, interpolate, ...rest } = select;
  const hasComma = joins?.[0]?.kind === 'arrayJoin' && joins[1]?.kind === 'join' && joins[1].type === 'COMMA';
  return {
    ...rest,
    ...(recursive && rest.with && { recursive }),
    ...(joins && rest.from && !hasComma && { joins }),
    ...(offset && (rest.limit || !(rest.limitBy || rest.from)) && { offset }),
    ...(withTies && rest.limit && { withTies }),
    ...(interpolate && rest.orderBy && { interpolate }),
  };
}

function selectOver(expr: Arbitrary<Expr>, query: Arbitrary<Query>): Arbitrary<Select> {
  const source = fc.oneof(
    tableName,
    node({ kind: is('tableFunction'), name, args: any(expr) }),
    node({ kind: is('subquery'), query }),
  );
  const sample = node({ size: is('0.1', '1/10') }, { offset: is('1e-1') });
  const table = fc.oneof(
    node({ source }, { final: is(true), sample }),
    node({ source, alias: name }, { columnAliases: some(name) }),
  );
  const joined = { kind: is('join'), type: is('INNER', 'LEFT', 'RIGHT', 'FULL'), table };
  const modifiers = { strictness: is('ALL', 'ANY', 'ASOF', 'SEMI', 'ANTI'), locality: is('GLOBAL') };
  const join = fc.oneof(
    node({ ...joined, on: expr }, modifiers),
    node({ ...joined, using: some(expr) }, modifiers),
    node({ ...joined, natural: is(true) }),
    node({ ...joined, type: is('CROSS', 'COMMA', 'PASTE') }),
    node({ kind: is('arrayJoin'), left: flag, items: some(expr) }),
  );
  const keys = fc.oneof(some(expr), is('ALL'));
  const commonTable = node({ kind: is('commonTable'), name, query }, { columns: some(name), materialized: is(true) });
  const clauses = {
    with: some(fc.oneof(commonTable, expr)),
    recursive: is(true),
    distinct: is(true),
    from: table,
    joins: some(join),
    prewhere: expr,
    where: expr,
    groupBy: fc.oneof(
      node({ kind: is('keys', 'rollup', 'cube'), keys }),
      node({ kind: is('sets'), sets: some(any(expr)) }),
    ),
    withTotals: is(true),
    having: expr,
    windows: some(node({ name, spec: windowSpec(expr) })),
    qualify: expr,
    orderBy: some(orderItem(expr)),
    interpolate: any(node({ column: name }, { expr })),
    limitBy: node({ count: expr, by: keys }, { offset: expr }),
    limit: expr,
    offset: expr,
    withTies: is(true),
    settings,
  };
  // Mostly a few clauses, so that each one gets to follow each of the others.
  const kept = fc.oneof(fc.subarray(Object.keys(clauses)), is(Object.keys(clauses)));
  return kept.chain((keptKeys) => {
    const optional = Object.fromEntries(Object.entries(clauses).filter(([key]) => keptKeys.includes(key)));
    return node<Select>({ kind: is('select'), columns: some(expr) }, optional).map(spellable);
  });
}

function chainOf(member: Arbitrary<Query>): Arbitrary<Query> {
  const link = node({ operator: is('UNION', 'INTERSECT', 'EXCEPT'), query: member }, { mode: is('ALL', 'DISTINCT') });
  return node({ kind: is('setOperation'), first: member, rest: some(link) });
}

const shallowExpr = exprOver(leaf);
const shallowSelect = node<Query>({ kind: is('select'), columns: some(shallowExpr) });
const shallowQuery = fc.oneof(shallowSelect, chainOf(shallowSelect));

export const expr = exprOver(exprOver(shallowExpr, shallowQuery), shallowQuery);
export const select = selectOver(exprOver(shallowExpr, shallowQuery), shallowQuery);
export const query = fc.oneof(select, chainOf(fc.oneof(shallowQuery, selectOver(leaf, shallowSelect))));

const codec = fc.oneof(
  node({ kind: is('identifier'), path: fc.tuple(name) }),
  node({ kind: is('call'), name, args: any(literal) }),
);
const columnDefault = fc.oneof(
  node({ kind: is('DEFAULT', 'MATERIALIZED', 'ALIAS', 'EPHEMERAL'), expr: shallowExpr }),
  is({ kind: 'EPHEMERAL' }),
);
const column = node(
  { name, type },
  { nullable: flag, default: columnDefault, comment: bytes, codecs: some(codec), ttl: shallowExpr },
);
export const definition = node<TableDefinition>(
  {
    columns: some(column),
    indexes: any(
      node(
        { name, expr: shallowExpr, type: is('minmax', 'set(100)', 'text(tokenizer = ngrams(3))') },
        { granularity: fc.nat() },
      ),
    ),
    constraints: any(node({ name, check: shallowExpr })),
    settings: fc.oneof(settings, is([])),
  },
  {
    engine: node({ name, args: any(shallowExpr) }),
    partitionBy: shallowExpr,
    primaryKey: shallowExpr,
    orderBy: shallowExpr,
    sampleBy: shallowExpr,
    comment: bytes,
  },
);
