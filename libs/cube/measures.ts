/** What a cuboid stores for an aggregate, how that rolls up, and how it gives the aggregate back. */
import { scalarType } from '#kernel';
import { decline, plainAggregate, stateStem, type TypeOf, unlessDeclinedNow } from '#planner';
import { type Call, call, type Expr, integerLiteral } from '#sql';

export interface Measure {
  /** Aggregates over raw rows, each of which a cuboid holds as a column. */
  readonly stored: readonly Call[];
  /** The aggregate, over those columns in the cuboid's rows for which `when` holds. */
  answer(columns: readonly Expr[], when?: Expr): Expr;
}

export const rowCount = call('count');

/** The -If form, if there is a condition. */
export const aggregateIf = (name: string, args: readonly Expr[], when: Expr | undefined): Call =>
  when ? call(`${name}If`, ...args, when) : call(name, ...args);

const simply = (stored: Call, name: string): Measure => ({
  stored: [stored],
  answer: (columns, when) => aggregateIf(name, columns, when),
});

/** The state of these does not depend on the levels that are asked of it. */
const quantileFamily = /^quantiles?(?!GK|DD)((?:[A-Z]\w*)?)$/;

function asState(aggregate: Call): Measure {
  const name = stateStem(aggregate);
  if (/State|Sample/.test(name)) decline(`${name} cannot be merged`);
  const stem = name.replace(/Merge$/, '');
  const family = stem === name ? quantileFamily.exec(name) : null;
  return {
    stored: [family ? call(`quantile${family[1]}State`, ...aggregate.args) : { ...aggregate, name: `${name}State` }],
    answer: (columns, when) => ({ ...aggregateIf(`${stem}Merge`, columns, when), parameters: aggregate.parameters }),
  };
}

/** Wider numbers are often hashes, for which a bitmap is slower and larger than a set. */
const fitsBitmap = /^(U?Int(8|16|32)|Date|IPv4)$/;

function asBitmap(value: Expr, isNullable: boolean, when: Expr | undefined): Measure {
  const conditions = [
    ...(isNullable ? [call('isNotNull', value)] : []),
    ...(when ? [call('ifNull', when, integerLiteral(0))] : []),
  ];
  const number = call('toUInt32', value);
  const member = isNullable ? call('ifNull', number, integerLiteral(0)) : number;
  return asState(
    aggregateIf('groupBitmap', [member], conditions.length > 1 ? call('and', ...conditions) : conditions[0]),
  );
}

/** Sums, counts and extremes are stored as plain numbers, which the compiled engine reads. All else is a state. */
export async function measureOf(aggregate: Call, typeOf: TypeOf): Promise<Measure> {
  const plain = unlessDeclinedNow(() => plainAggregate(aggregate));
  if (!plain) return asState(aggregate);
  const { name, argument, when } = plain;
  if (!argument) return simply(aggregate, 'sum');
  const typeName = await typeOf(argument, { exact: true });
  const mayBeNull = /^(LowCardinality\()?(Nullable|Variant|Dynamic|SimpleAggregateFunction)/.test(typeName);
  const count = aggregateIf('count', mayBeNull ? [argument] : [], when);
  switch (name) {
    case 'count':
      return simply(count, 'sum');
    case 'sum':
      return simply(aggregate, 'sum');
    case 'min':
    case 'max':
      // A group in which no row meets the condition would hold its type's default, which is no candidate.
      return when ? asState(aggregate) : simply(aggregate, name);
    case 'avg': {
      const isDecimal = typeName.includes('Decimal(');
      if (!isDecimal && !/^(integer|float)$/.test(scalarType(typeName)?.family ?? '')) return asState(aggregate);
      return {
        stored: [aggregateIf('sum', [argument], when), count],
        answer(columns, condition) {
          const [total, rows] = columns.map((column) => aggregateIf('sum', [column], condition)) as [Call, Call];
          return call('divide', isDecimal ? call('toFloat64', total) : total, rows);
        },
      };
    }
    case 'uniqExact':
      return !fitsBitmap.test(scalarType(typeName)?.name ?? '')
        ? asState(aggregate)
        : asBitmap(argument, mayBeNull, when);
  }
}

/** Merges a stored aggregate's column over several rows into one value of the same type. */
export function rolledUp(stored: Call, column: Expr): Call {
  const stem = /^(\w+?)(Merge)?State$/.exec(stored.name)?.[1];
  if (stem) return { ...stored, name: `${stem}MergeState`, args: [column] };
  return call(/^(min|max)$/.test(stored.name) ? stored.name : 'sum', column);
}
