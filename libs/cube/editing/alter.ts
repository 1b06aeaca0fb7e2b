/** What ALTER CUBE does to a definition. It goes by the text alone, so it can also mend a cube that lost a column. */
import { QueryError } from '#common';
import type { Vocabulary } from '#kernel';
import { callsIn, visitDeep } from '#planner';
import {
  asOperators,
  type CubeCommand,
  type CubeDefinition,
  call,
  type Expr,
  fromByteString,
  identifier,
  printExpr,
  type Select,
} from '#sql';
import { checkSettingNames } from '../choice/rules.ts';
import { mapRuleLists } from './rule-lists.ts';

const bad = (message: string) => new QueryError('BAD_ARGUMENTS', fromByteString(message));
const shown = (expr: Expr) => printExpr(asOperators(expr));

/** How other clauses name a column of the select list. */
const referenceTo = (column: Expr) => (column.kind === 'alias' ? identifier(column.name) : column);

const aggregates = (expr: Expr, vocabulary: Vocabulary) =>
  callsIn(expr).some(({ name }) => vocabulary.findFunction(name)?.aggregate);

/** The text of an expression, or of the one that it is the alias of. */
function meaningIn({ columns, groupBy, with: common = [] }: Select): (expr: Expr) => string {
  const keys = groupBy?.kind === 'keys' && groupBy.keys !== 'ALL' ? groupBy.keys : [];
  const aliases = [...common, ...columns, ...keys].flatMap((it) => (it.kind === 'alias' ? it : []));
  return (expr) => {
    const text = printExpr(referenceTo(expr));
    const alias = expr.kind === 'alias' ? expr : aliases.find((it) => printExpr(referenceTo(it)) === text);
    return alias ? printExpr(alias.expr) : text;
  };
}

const cuboidText = (dimensions: readonly Expr[], query: Select) =>
  [...new Set(dimensions.map(meaningIn(query)))].sort().join();

/** With ALL and positions spelled out. */
function keysOf({ columns, groupBy }: Select, vocabulary: Vocabulary): readonly Expr[] {
  const keys = groupBy?.kind === 'keys' ? groupBy.keys : [];
  if (keys === 'ALL') return columns.filter((column) => !aggregates(column, vocabulary)).map(referenceTo);
  return keys.map((key) => {
    const column = key.kind === 'literal' && key.type === 'integer' && columns[Number(key.value) - 1];
    return column ? referenceTo(column) : key;
  });
}

const withKeys = (query: Select, keys: readonly Expr[]): Select => ({
  ...query,
  groupBy: keys.length > 0 ? { kind: 'keys', keys } : undefined,
});

type ElementCommand = CubeCommand & { kind: 'add' | 'drop' };

function added(cube: CubeDefinition, { element, expr }: ElementCommand, vocabulary: Vocabulary): CubeDefinition {
  const { query } = cube;
  const isMeasure = element === 'MEASURE';
  if (aggregates(expr, vocabulary) !== isMeasure)
    throw bad(`${shown(expr)} is no ${element.toLowerCase()}, since it has ${isMeasure ? 'no' : 'an'} aggregate`);
  const [meaning, keys] = [meaningIn(query), keysOf(query, vocabulary)];
  if ((isMeasure ? query.columns : keys).some((it) => meaning(it) === meaning(expr)))
    throw bad(`The cube already has the ${element.toLowerCase()} ${shown(expr)}`);
  if (isMeasure) return { ...cube, query: { ...query, columns: [...query.columns, expr] } };
  const place = query.columns.findLastIndex((column) => !aggregates(column, vocabulary)) + 1;
  const columns = query.columns.toSpliced(place, 0, expr);
  return { ...cube, query: withKeys({ ...query, columns }, [...keys, referenceTo(expr)]) };
}

function dropped(cube: CubeDefinition, { element, expr }: ElementCommand, vocabulary: Vocabulary): CubeDefinition {
  const { query } = cube;
  const [meaning, keys] = [meaningIn(query), keysOf(query, vocabulary)];
  const isIt = (other: Expr) => meaning(other) === meaning(expr);
  const without = (list: readonly Expr[]) => list.filter((it) => !isIt(it));
  if (!(element === 'MEASURE' ? query.columns.filter((it) => aggregates(it, vocabulary)) : keys).some(isIt))
    throw bad(`The cube has no ${element.toLowerCase()} ${shown(expr)}`);
  const columns = without(query.columns);
  const rest = withKeys({ ...query, columns: columns.length > 0 ? columns : [call('count')] }, without(keys));
  // An alias that is still used must keep its meaning, or a column of that name would take its place.
  const used = new Set<string | undefined>();
  visitDeep(rest, { expr: (it) => it.kind === 'identifier' && used.add(it.path[0]) });
  const kept = [...query.columns, ...keys].filter((it) => it.kind === 'alias' && isIt(it) && used.has(it.name));
  const rules = mapRuleLists(cube, without);
  return {
    ...rules,
    cuboids: [...new Map(rules.cuboids.map((list) => [cuboidText(list, query), list])).values()],
    query: kept.length > 0 ? { ...rest, with: [...(query.with ?? []), ...kept] } : rest,
  };
}

function withCuboid(
  cube: CubeDefinition,
  { kind, dimensions }: CubeCommand & { kind: 'addCuboid' | 'dropCuboid' },
  vocabulary: Vocabulary,
): CubeDefinition {
  const others = cube.cuboids.filter((cuboid) => cuboidText(cuboid, cube.query) !== cuboidText(dimensions, cube.query));
  const isListed = others.length < cube.cuboids.length;
  if (isListed === (kind === 'addCuboid'))
    throw bad(`The cube ${isListed ? 'already lists the' : 'lists no'} cuboid (${dimensions.map(shown).join(', ')})`);
  if (isListed) return { ...cube, cuboids: others };
  // A cube that only lists cuboids has no others, so one that had no rules gets a group that allows them all.
  const all = keysOf(cube.query, vocabulary).map(referenceTo);
  const isFree = cube.groups.length + others.length === 0 && all.length > 0;
  const groups = isFree ? [{ dimensions: all, mandatory: [], hierarchies: [], joints: [] }] : cube.groups;
  return { ...cube, groups, cuboids: [...others, dimensions] };
}

export function altered(cube: CubeDefinition, command: CubeCommand, vocabulary: Vocabulary): CubeDefinition {
  const settingsBut = (names: readonly string[]) => cube.settings.filter(({ name }) => !names.includes(name));
  switch (command.kind) {
    case 'add':
      return added(cube, command, vocabulary);
    case 'drop':
      return dropped(cube, command, vocabulary);
    case 'addCuboid':
    case 'dropCuboid':
      return withCuboid(cube, command, vocabulary);
    case 'modifyQuery':
      return { ...cube, query: command.query };
    case 'modifyRules':
      return { ...cube, ...command.rules };
    case 'modifyOrder':
      return { ...cube, orderBy: command.dimensions };
    case 'modifySettings':
      return { ...cube, settings: [...settingsBut(command.settings.map(({ name }) => name)), ...command.settings] };
    case 'resetSettings':
      checkSettingNames(command.names);
      return { ...cube, settings: settingsBut(command.names) };
  }
}
