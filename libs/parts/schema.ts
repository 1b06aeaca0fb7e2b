/** What a table's stored schema implies. */
import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Part, Table, TableSchema, Version } from '#catalog';
import { memoize, present } from '#common';
import { internalPrefix, type ScalarType, scalarType } from '#kernel';
import {
  type ColumnDefinition,
  childrenOf,
  type Expr,
  identifier,
  parseTableDefinition,
  printExpr,
  quoteIdentifier,
  type Select,
  type TableDefinition,
} from '#sql';
import { type Slice, slicesOf } from './slices.ts';

/** A table and some of its parts, in commit order. */
export interface TableScan extends Pick<Table, 'id' | 'name' | 'schema' | 'schemaVersion' | 'parts'> {
  /** One worker's share, which has a local database of its own. The same query may also read the whole table. */
  readonly isShare?: true;
  /** By part id, for the parts of which only some slices are read. */
  readonly slices?: Readonly<Record<string, readonly number[]>>;
  /** Set if the other parts of the table at this version were pruned, so that reading them too changes nothing. */
  readonly dataVersion?: Version;
  /** Set if nothing was pruned, from the table or from the share. Parts that are not here are likely gone for good. */
  readonly isComplete?: true;
  /** Rows that the table has beside those of its parts. */
  readonly computed?: ComputedRows;
}

/** The results of one query, run for each part of its first table alone. It gives the columns of the table that has them. */
export interface ComputedRows {
  /** With a part's id, it stands for that part's result for all time. */
  readonly key: string;
  readonly query: Select;
  readonly tables: readonly TableScan[];
}

/** Exactly these parts, so without the table's computed rows. */
export function tableScan({ id, name, schema, schemaVersion }: TableScan, parts: readonly Part[]): TableScan {
  return { id, name, schema, schemaVersion, parts };
}

export function scannedSlices({ parts, slices }: TableScan): Slice[] {
  return parts.flatMap((part) => slicesOf(part).filter(({ index }) => slices?.[part.id]?.includes(index) ?? true));
}

/** In the kernel a table keeps its name, so that qualified columns and messages do, and has a database to itself. */
export function localDatabase(table: Pick<TableScan, 'id' | 'schemaVersion' | 'isShare'>): string {
  return `${internalPrefix}${table.id.replaceAll('-', '')}_${table.schemaVersion}${table.isShare ? '_share' : ''}`;
}

/** A name for a database that lives as long as one statement. */
export function scratchDatabase(purpose: 'staging' | 'trial'): string {
  return `${internalPrefix}${purpose}_${randomUUID().replaceAll('-', '')}`;
}

/** As the kernel writes it in the name of a file. */
export const escapedName = (name: string) =>
  name.replace(/\W/g, (char) => `%${char.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`);

export function localName(table: TableScan): string {
  return `${localDatabase(table)}.${quoteIdentifier(table.name)}`;
}

const definitions = new LRUCache<string, TableDefinition>({ max: 10_000 });

/** Its columns are those of `schema.columns`, in the same order. */
export function definitionOf(schema: TableSchema): TableDefinition {
  return memoize(definitions, schema.definition, () => parseTableDefinition(schema.definition));
}

export const isStored = (column: ColumnDefinition) => !['ALIAS', 'EPHEMERAL'].includes(column.default?.kind ?? '');

export function keyElements(key: Expr | undefined): readonly Expr[] {
  if (!key) return [];
  return key.kind === 'call' && key.name === 'tuple' ? key.args : [key];
}

/** Every name that an expression mentions. */
export function namesIn(expr: Expr): string[] {
  return expr.kind === 'identifier' ? [expr.path.join('.')] : childrenOf(expr).flatMap(namesIn);
}

/**
 * The columns that these names may stand for, and those from which any ALIAS among them is computed. A name can be
 * qualified, lead on to a subcolumn, or stand for all of a Nested, so it is matched piece by piece.
 */
export function columnsNamed(schema: TableSchema, names: Iterable<string>): Set<string> {
  const pieces = new Set<string>();
  const lastPieces = new Set<string | undefined>();
  const found = new Set<string>();
  for (let fresh = [...names]; fresh.length > 0; ) {
    for (const path of fresh.map((name) => name.split('.'))) {
      for (const piece of path) pieces.add(piece);
      lastPieces.add(path.at(-1));
    }
    fresh = [];
    for (const { name, default: origin } of definitionOf(schema).columns) {
      const path = name.split('.');
      if (found.has(name) || !(lastPieces.has(path[0]) || path.every((piece) => pieces.has(piece)))) continue;
      found.add(name);
      if (origin?.kind === 'ALIAS' && origin.expr) fresh.push(...namesIn(origin.expr));
    }
  }
  return found;
}

/** The columns by which rows are sorted, partitioned or folded. */
export function keyColumns(schema: TableSchema): Set<string> {
  const { orderBy, primaryKey, partitionBy, engine } = definitionOf(schema);
  // The sign and the version, but not the mark of a deleted row, nor what a SummingMergeTree sums.
  const count = /Collapsing/.test(engine?.name ?? '') ? 2 : /Replacing/.test(engine?.name ?? '') ? 1 : 0;
  const ofEngine = engine?.args.filter(({ kind }) => kind !== 'literal').slice(0, count) ?? [];
  return columnsNamed(schema, [orderBy, primaryKey, partitionBy, ...ofEngine].flatMap(keyElements).flatMap(namesIn));
}

/** The times at which rows or values go, under the table's TTL and its columns'. */
export function expiriesOf(schema: TableSchema): { readonly expr: Expr; readonly where?: Expr }[] {
  const { columns, ttl = [] } = definitionOf(schema);
  return [
    ...ttl.filter(({ kind }) => kind !== 'move'),
    ...columns.flatMap((column) => (column.ttl ? { expr: column.ttl } : [])),
  ];
}

/** An expression whose smallest and largest value each part records. */
export interface RangeTerm {
  /** Its key in `Part.ranges`: `c` and a column's id, or `p` and a position in the partition key. */
  readonly id: string;
  readonly sql: string;
  readonly type: ScalarType;
}

const termsBySchema = new WeakMap<TableSchema, readonly RangeTerm[]>();

/** Numbers, dates and times, strings in a key, and the partition key. Other strings would cost much and prune little. */
export function rangeTerms(schema: TableSchema): readonly RangeTerm[] {
  return memoize(termsBySchema, schema, () => {
    const { columns, partitionBy, orderBy } = definitionOf(schema);
    const inKeys = new Set([...keyElements(partitionBy), ...keyElements(orderBy)].flatMap(namesIn));
    const term = (id: string, expr: Expr, typeName: string | undefined, inKey: boolean): RangeTerm[] => {
      const type = scalarType(typeName ?? '');
      const isPlain = type && type.family !== 'ordinal' && type.family !== 'decimal' && !type.width;
      const isUseful = isPlain && (inKey || type.family !== 'string');
      return isUseful ? [{ id, sql: printExpr(expr), type }] : [];
    };
    return [
      ...schema.columns.flatMap(({ id, name, type }, index) =>
        isStored(present(columns[index])) ? term(`c${id}`, identifier(name), type, inKeys.has(name)) : [],
      ),
      ...keyElements(partitionBy).flatMap((expr, index) =>
        expr.kind === 'identifier' ? [] : term(`p${index}`, expr, schema.partitionTypes?.[index], true),
      ),
    ];
  });
}
