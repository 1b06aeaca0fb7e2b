/** The parser's entry points. All take byte strings. */
import type { Expr, Query } from './ast.ts';
import type { Statement } from './ast-statements.ts';
import type { ColumnDefinition, TableDefinition } from './ast-tables.ts';
import { checkTreeLimits, limits } from './limits.ts';
import { Parser, queryTooLong } from './parser/cursor.ts';
import { parseColumn, parseDefinition, parseEngine } from './parser/definitions.ts';
import { parseAliased, parseExpression as parseOperators } from './parser/expressions.ts';
import { parseQuery, parseSubquery } from './parser/queries.ts';
import { parseStatement as parseOneStatement } from './parser/statements.ts';

class SqlParser extends Parser {
  expression(): Expr {
    return parseOperators(this);
  }

  aliased(implicit = false): Expr {
    return parseAliased(this, implicit);
  }

  subquery(first?: Query): Query {
    return first ? parseQuery(this, first) : parseSubquery(this);
  }
}

/**
 * Parses one statement. Of an INSERT with data, only the text before the data is read.
 *
 * `parameters` gives the values for `{name:Identifier}` where it stands for a table, a database or part of a name.
 * As a whole expression, a parameter of any type stays in the tree.
 */
export function parseStatement(text: string, parameters?: ReadonlyMap<string, string>): Statement {
  const parser = new SqlParser(text, parameters);
  if (text.length > limits.queryBytesMax && !parser.at('INSERT')) throw queryTooLong();
  const statement = parser.run(parseOneStatement);
  const sqlBytes =
    statement.kind === 'insert' && statement.source.kind === 'data' ? statement.source.offset : text.length;
  if (sqlBytes > limits.queryBytesMax) throw queryTooLong();
  checkTreeLimits(statement);
  return statement;
}

function parseWhole<T extends object>(text: string, rule: (parser: Parser) => T): T {
  if (text.length > limits.queryBytesMax) throw queryTooLong();
  const tree = new SqlParser(text).run((parser) => {
    const result = rule(parser);
    parser.expectEnd();
    return result;
  });
  checkTreeLimits(tree);
  return tree;
}

export function parseExpression(text: string): Expr {
  return parseWhole(text, (parser) => parser.aliased());
}

/** Parses a structure, such as `a UInt8, b String DEFAULT 'x'`. */
export function parseColumnDefinitions(text: string): ColumnDefinition[] {
  return parseWhole(text, (parser) => {
    const columns = [parseColumn(parser)];
    while (parser.accept(',') && !parser.atEnd()) columns.push(parseColumn(parser));
    return columns;
  });
}

/** Parses what follows the name in CREATE TABLE. */
export function parseTableDefinition(text: string): TableDefinition {
  return parseWhole(text, parseDefinition);
}

/** Cuts a definition as the kernel prints it, around its ENGINE clause. */
export function splitAtEngine(text: string): { before: string; after: string } {
  return new SqlParser(text).run((parser) => {
    for (let depth = 0; depth > 0 || !parser.at('ENGINE'); ) {
      if (parser.atEnd()) parser.fail('ENGINE');
      const { key } = parser.advance();
      depth += key === '(' ? 1 : key === ')' ? -1 : 0;
    }
    const before = text.slice(0, parser.advance().start).trimEnd();
    parseEngine(parser);
    return { before, after: text.slice(parser.token.start) };
  });
}
