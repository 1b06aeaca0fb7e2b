/** What `system.columns`, `information_schema.columns` and DESCRIBE say of a column. */
import { keyElements, namesIn } from '#parts';
import { type ColumnDefinition, printCodecs, quoteString, type TableDefinition } from '#sql';
import { type Relation, writtenOf } from './relations.ts';

export class ColumnFacts {
  readonly relation: Relation;
  readonly name: string;
  readonly type: string;
  /** From 1. */
  readonly position: number;

  static of(relation: Relation): ColumnFacts[] {
    return relation.columns.map(({ name, type }, index) => new ColumnFacts(relation, name, type, index + 1));
  }

  private constructor(relation: Relation, name: string, type: string, position: number) {
    this.relation = relation;
    this.name = name;
    this.type = type;
    this.position = position;
  }

  get #definition(): ColumnDefinition | undefined {
    return writtenOf(this.relation).definition.columns[this.position - 1];
  }

  get defaultKind(): string {
    return this.relation.columns[this.position - 1]?.isAlias ? 'ALIAS' : (this.#definition?.default?.kind ?? '');
  }

  get defaultExpression(): string {
    const origin = this.#definition?.default;
    if (origin && !origin.expr) return `defaultValueOfTypeName(${quoteString(this.type)})`;
    return writtenOf(this.relation).text(origin?.expr);
  }

  get comment(): string {
    return this.#definition?.comment ?? '';
  }

  /** Such as `CODEC(ZSTD(1))`. */
  get codec(): string {
    const codecs = this.#definition?.codecs;
    return codecs ? printCodecs(codecs).replaceAll('`', '') : '';
  }

  get ttl(): string {
    return writtenOf(this.relation).text(this.#definition?.ttl);
  }

  isIn(key: keyof TableDefinition & ('partitionBy' | 'orderBy' | 'primaryKey' | 'sampleBy')): boolean {
    const { definition } = writtenOf(this.relation);
    const expr = definition[key] ?? (key === 'primaryKey' ? definition.orderBy : undefined);
    return keyElements(expr).flatMap(namesIn).includes(this.name);
  }

  /** In the terms of standard SQL. */
  get size(): { octets?: number; precision?: number; radix?: number; scale?: number; timePrecision?: number } {
    const [, family = '', first, second] =
      /^(?:Nullable\()?(U?Int|\w+)\(?(\d+)?(?:, (\d+))?/.exec(this.type.replace(/^Interval/, '')) ?? [];
    if (family === 'FixedString') return { octets: Number(first) };
    if (/^U?Int$/.test(family)) return { precision: Number(first), radix: 2, scale: 0 };
    if (family === 'Bool') return { precision: 8, radix: 2, scale: 0 };
    if (family === 'Decimal') return { precision: Number(first), radix: 10, scale: Number(second) };
    return family.startsWith('Date') ? { timePrecision: Number(first ?? 0) } : {};
  }
}
