/** A table's columns as clickhouse-client wants them, to compute the defaults of fields that its input omits. */
import type { TableSchema } from '#catalog';
import { definitionOf } from '#parts';
import { printExpr, quoteIdentifier } from '#sql';

const escaped = (text: string) => text.replace(/[\\']/g, '\\$&').replace(/\t/g, '\\t').replace(/\n/g, '\\n');

/** Absent if the client has nothing to compute. */
export function describeColumns(schema: TableSchema): string | undefined {
  const { columns } = definitionOf(schema);
  if (!columns.some((column) => column.default?.kind === 'DEFAULT')) return undefined;
  const lines = columns.map(({ name, type = '', default: byDefault }) => {
    const stored = schema.columns.find((column) => column.name === name)?.type ?? type;
    const suffix = byDefault?.expr ? `\t${byDefault.kind}\t${escaped(printExpr(byDefault.expr))}` : '';
    return `${quoteIdentifier(name)} ${escaped(stored)}${suffix}\n`;
  });
  return `columns format version: 1\n${lines.length} columns:\n${lines.join('')}`;
}
