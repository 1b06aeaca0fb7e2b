/** Statements about cubes. */
import type { Expr, Select } from '../ast.ts';
import type { AggregationGroup, CubeBuildStatement, CubeCommand, CubeRules, CubeStatement } from '../ast-cubes.ts';
import type { Parser } from './cursor.ts';
import { isNamed, parseIfTaken, skipCluster } from './ddl.ts';
import { parseSettings } from './literals.ts';
import { parseQuery } from './queries.ts';
import { parseTableName } from './tables.ts';

export function parseCubeStatement(p: Parser): CubeStatement | CubeBuildStatement | undefined {
  const replaces = p.at('CREATE', 'OR', 'REPLACE');
  if (p.at('CREATE') && p.peek(replaces ? 3 : 1).key === 'CUBE') {
    p.advance(replaces ? 4 : 2);
    return parseCreateCube(p, replaces);
  }
  if (p.accept('ALTER', 'CUBE')) return { kind: 'alterCube', table: parseName(p), commands: p.list(parseCommand) };
  if (p.accept('DROP', 'CUBE')) {
    const drop = { kind: 'dropCube', ifExists: p.accept('IF', 'EXISTS'), tables: p.list(parseName) } as const;
    p.accept('SYNC');
    return drop;
  }
  // Without a name after it, CUBE is the name of a table.
  if (p.at('SHOW', 'CREATE', 'CUBE') && isNamed(p, 3) && p.advance(3))
    return { kind: 'showCreateCube', table: parseName(p) };
  if (p.at('EXISTS', 'CUBE') && isNamed(p, 2) && p.advance(2)) return { kind: 'existsCube', table: parseName(p) };
  if (p.accept('SYSTEM', 'SYNC', 'CUBE')) return { kind: 'syncCube', table: parseName(p) };
  const stopped = p.accept('SYSTEM', 'STOP', 'CUBE');
  if (!stopped && !p.accept('SYSTEM', 'START', 'CUBE')) return undefined;
  p.expect('BUILDS');
  skipCluster(p);
  return { kind: 'switchCubeBuilds', stopped, ...(isNamed(p, 0) && { table: parseName(p) }) };
}

function parseName(p: Parser) {
  const name = parseTableName(p);
  skipCluster(p);
  return name;
}

function parseCreateCube(p: Parser, replaces: boolean): CubeStatement {
  const creation = { ifTaken: parseIfTaken(p, replaces), table: parseName(p) };
  const rules = parseRules(p);
  const settings = p.accept('SETTINGS') ? parseSettings(p) : [];
  p.expect('AS');
  return { kind: 'createCube', ...creation, cube: { ...rules, settings, query: parseCubeQuery(p) } };
}

function parseCubeQuery(p: Parser): Select {
  const query = parseQuery(p);
  return query.kind === 'select' ? query : p.fail('a single SELECT');
}

const parseDimensions = (p: Parser): Expr[] => p.parenthesizedList(() => p.expression());
const parseAnyDimensions = (p: Parser): Expr[] => (p.accept('(', ')') ? [] : parseDimensions(p));
const parseOrder = (p: Parser): Expr[] => (p.at('(') ? parseAnyDimensions(p) : [p.expression()]);

function parseGroup(p: Parser): AggregationGroup {
  const dimensions = parseDimensions(p);
  const lists: Record<'MANDATORY' | 'HIERARCHY' | 'JOINT', Expr[][]> = { MANDATORY: [], HIERARCHY: [], JOINT: [] };
  for (;;) {
    const rule = p.acceptOneOf(['MANDATORY', 'HIERARCHY', 'JOINT']);
    if (!rule)
      return { dimensions, mandatory: lists.MANDATORY.flat(), hierarchies: lists.HIERARCHY, joints: lists.JOINT };
    lists[rule].push(parseDimensions(p));
  }
}

function parseRules(p: Parser): CubeRules {
  const derived: Expr[] = [];
  const groups: AggregationGroup[] = [];
  const cuboids: Expr[][] = [];
  let orderBy: Expr[] | undefined;
  for (;;) {
    if (p.accept('DERIVED')) derived.push(...parseDimensions(p));
    else if (p.accept('GROUP')) groups.push(parseGroup(p));
    else if (p.accept('CUBOID')) cuboids.push(parseAnyDimensions(p));
    else if (!orderBy && p.accept('ORDER', 'BY')) orderBy = parseOrder(p);
    else return { derived, groups, cuboids, orderBy: orderBy ?? [] };
  }
}

/** A list of settings or names takes every comma after it, and so does a query. Parentheses end them. */
function parseCommand(p: Parser): CubeCommand {
  const isEnclosed = p.accept('(');
  const command = parseBareCommand(p);
  if (isEnclosed) p.expect(')');
  return command;
}

function parseBareCommand(p: Parser): CubeCommand {
  const verb = p.expectOneOf(['ADD', 'DROP', 'MODIFY', 'RESET']);
  if (verb === 'RESET') {
    p.expect('SETTING');
    return { kind: 'resetSettings', names: p.list(() => p.name()) };
  }
  if (verb !== 'MODIFY') {
    const kind = verb === 'ADD' ? 'add' : 'drop';
    const element = p.expectOneOf(['DIMENSION', 'MEASURE', 'CUBOID']);
    if (element === 'CUBOID') return { kind: `${kind}Cuboid`, dimensions: parseAnyDimensions(p) };
    return { kind, element, expr: kind === 'add' ? p.aliased() : p.expression() };
  }
  switch (p.expectOneOf(['QUERY', 'RULES', 'ORDER', 'SETTING'])) {
    case 'QUERY':
      return { kind: 'modifyQuery', query: parseCubeQuery(p) };
    case 'RULES':
      return { kind: 'modifyRules', rules: parseRules(p) };
    case 'ORDER':
      p.expect('BY');
      return { kind: 'modifyOrder', dimensions: parseOrder(p) };
    case 'SETTING':
      return { kind: 'modifySettings', settings: parseSettings(p) };
  }
}
