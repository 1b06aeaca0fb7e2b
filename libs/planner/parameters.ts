/** Finds and replaces `{name:Type}` in any tree. */
import { QueryError } from '#common';
import { type Expr, fromByteString, mapList, type Parameter } from '#sql';

export const unsetParameter = (name: string) =>
  new QueryError('UNKNOWN_QUERY_PARAMETER', `Substitution \`${fromByteString(name)}\` is not set`);

/** A parameter's cast is dropped here, since shortcuts know only a plain count of rows. */
const rowCounts = new Set(['limit', 'offset']);

function asRowCount(expr: Expr): Expr {
  const [value] = expr.kind === 'call' && expr.name === '_CAST' ? expr.args : [];
  const isPlain = value?.kind === 'literal' && value.type === 'integer';
  return isPlain ? value : expr;
}

/** Walks the tree as plain data, so that it serves every kind of statement. */
export function mapParameters<Tree>(tree: Tree, constantOf: (parameter: Parameter) => Expr): Tree {
  const map = (node: unknown, key: string): unknown => {
    if (typeof node !== 'object' || node === null) return node;
    if (Array.isArray(node)) return mapList(node, (item) => map(item, ''));
    if ('kind' in node && node.kind === 'parameter') {
      const value = constantOf(node as Parameter);
      return rowCounts.has(key) && /^U?Int\d+$/.test((node as Parameter).type) ? asRowCount(value) : value;
    }
    let result = node as Record<string, unknown>;
    for (const name in node) {
      const child = result[name];
      const mapped = map(child, name);
      if (mapped === child) continue;
      if (result === node) result = { ...node };
      result[name] = mapped;
    }
    return result;
  };
  return map(tree, '') as Tree;
}

/** In the order written, with repeats. */
export function parametersIn(tree: unknown): Parameter[] {
  const found: Parameter[] = [];
  mapParameters(tree, (parameter) => {
    found.push(parameter);
    return parameter;
  });
  return found;
}
