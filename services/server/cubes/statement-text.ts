/** A cube's definition as text, formatted as ClickHouse formats SQL. */
import { present } from '#common';
import type { Kernel } from '#kernel';
import {
  asOperators,
  type CubeDefinition,
  cubeClauses,
  type Expr,
  printExpr,
  printQuery,
  queryAsOperators,
  quoteString,
} from '#sql';

/** What follows the name in CREATE CUBE. The kernel only parses its pieces. */
export async function cubeText(definition: CubeDefinition, kernel: Kernel, lines: 'one' | 'many' = 'one') {
  const head = 'SELECT ';
  const printed = (dimension: Expr) => head + printExpr(asOperators(dimension));
  const dimensions = new Set<string>();
  cubeClauses(definition, (dimension) => {
    dimensions.add(printed(dimension));
    return '';
  });
  const query = quoteString(printQuery(queryAsOperators(definition.query)));
  const columns = [
    `formatQuery${lines === 'one' ? 'SingleLine' : ''}(${query})`,
    ...[...dimensions].map((text) => `formatQuerySingleLine(${quoteString(text)})`),
  ];
  const [[select, ...texts] = []] = await (await kernel.process()).rows(`SELECT ${columns.join(', ')}`);
  const formatted = new Map([...dimensions].map((text, index) => [text, present(texts[index]).slice(head.length)]));
  const clauses = cubeClauses(definition, (dimension) => present(formatted.get(printed(dimension))));
  return [...clauses, `AS ${select}`].join(lines === 'one' ? ' ' : '\n');
}
