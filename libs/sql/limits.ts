import { QueryError } from '#common';

export const limits = {
  /** ClickHouse's `max_query_size`. An INSERT's data does not count. */
  queryBytesMax: 262_144,
  /** ClickHouse allows 1000 levels and spends two on each call, so this admits every expression that it does. */
  treeDepthMax: 500,
  /** Nodes plus bytes of text. BETWEEN repeats its operand, so a short query can spell an enormous tree. */
  treeSizeMax: 4_000_000,
  /** Tokens that may be read twice because a keyword turned out to be a name. This keeps parsing linear. */
  rereadTokensMax: 262_144,
} as const;

export function tooDeep(): QueryError {
  return new QueryError('TOO_DEEP_AST', `AST is too deep. Maximum: ${limits.treeDepthMax}`);
}

/** Refuses a tree that a recursive walk could not finish. The parser's own guard misses chains, which it loops over. */
export function checkTreeLimits(tree: object): void {
  let size = 0;
  const visit = (value: unknown, depth: number): void => {
    size += typeof value === 'string' ? value.length : 1;
    if (size > limits.treeSizeMax)
      throw new QueryError('TOO_BIG_AST', `AST is too big. Maximum: ${limits.treeSizeMax}`);
    if (typeof value !== 'object') return;
    if (Array.isArray(value)) {
      for (const item of value) visit(item, depth);
      return;
    }
    if (depth > limits.treeDepthMax) throw tooDeep();
    const node = value as Record<string, unknown>;
    for (const key in node) visit(node[key], depth + 1);
  };
  visit(tree, 0);
}
