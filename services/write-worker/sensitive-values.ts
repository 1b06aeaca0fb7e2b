/**
 * The kernel reads an expression in VALUES, or a literal that needs a cast, by a pattern that it then tries on the later
 * values of that column. A pattern takes only literals of its own types, so most values come out as they would alone.
 */
import type { Vocabulary } from '#kernel';
import { parseExpression } from '#sql';
import { withoutQuoted } from '#wire';
import { type Batch, scanRow } from './check-values.ts';
import { isRowWiseExpr } from './row-wise.ts';

const suspect = /null|\+|-\s|\d{19}/i;
/** A sign that the kernel takes for an operator. */
const looseSign = /(?<!e)\+|-\s/i;
const isNullable = (type = '') => /^(LowCardinality\()?Nullable\(/.test(type);

/** A pattern takes these for floats. */
function hasHugeInteger(text: string): boolean {
  const integers = (text.match(/(?<![\d.])-?\d{19,}/g) ?? []).map(BigInt);
  return integers.some((integer) => integer < -(2n ** 63n) || integer >= 2n ** 64n);
}

/** Each row opens one bracket of its own. */
const mayHaveTuples = ({ text, ends }: Batch) => text.split(/[({]/).length > ends.length + 1;

/** Whether a value could come out otherwise beside the rows of another insert. `types` are those of the columns. */
export function isSensitive(batch: Batch, types: readonly (string | undefined)[], vocabulary: Vocabulary): boolean {
  if (!batch.hasExpressions && !suspect.test(batch.text) && !mayHaveTuples(batch)) return false;
  return batch.ends.some((_, row) => {
    const scan = scanRow(batch.text, batch.ends[row - 1] ?? 0);
    return (
      scan.kind !== 'row' ||
      scan.values.some(({ text, isLiteral }, column) => {
        const bare = withoutQuoted(text).trim();
        // Any pattern takes a NULL, and gives it its own type.
        if (/\bnull\b/i.test(bare)) return bare.length > 'null'.length || !isNullable(types[column]);
        if (hasHugeInteger(bare)) return true;
        if (!isLiteral) return !isRowWiseExpr(parseExpression(text), vocabulary);
        // After any pattern, a tuple or a map may be taken for an expression, whose decimals go through floats.
        return looseSign.test(bare) || /[({]/.test(bare);
      })
    );
  });
}
