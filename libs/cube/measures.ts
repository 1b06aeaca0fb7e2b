/** What a cuboid stores for an aggregate, how that rolls up, and how it gives the aggregate back. */
import { scalarType } from '#kernel';
import { decline, plainAggregate, stateStem, type TypeOf, unlessDeclinedNow } from '#planner';
import { type Call, call, type Expr, integerLiteral } from '#sql';

/** Partial results of a stored aggregate: a value in each row, of which those count for which `when` holds. */
export interface Partials {
  readonly column: Expr;
  readonly when?: Expr;
}

export interface Measure {
  /** Aggregates over raw rows, each of which a cuboid holds as a column. */
  readonly stored: readonly Call[];
  /** The aggregate, from the partial results of each of those. */
  answer(partials: readonly Partials[]): Expr;
}

export const rowCount = call('count');

/** The -If form, if there is a condition. */
export const withCondition = (aggregate: Call, when: Expr | undefined): Call =>
  when ? { ...aggregate, name: `${aggregate.name}If`, args: [...aggregate.args, when] } : aggregate;

export function withoutCondition(aggregate: Call): { plain: Call; when?: Expr } {
  const { name, args } = aggregate;
  if (!name.endsWith('If')) return { plain: aggregate };
  return { plain: { ...aggregate, name: name.slice(0, -2), args: args.slice(0, -1) }, when: args.at(-1) };
}

/** Merges partial results of a stored aggregate into one of the same type. */
export function rolledUp(stored: Call, { column, when }: Partials): Call {
  const { name, parameters } = withoutCondition(stored).plain;
  const stem = /^(\w+?)(Merge)?State$/.exec(name)?.[1];
  const merging = stem ? `${stem}MergeState` : name === 'count' ? 'sum' : name;
  return withCondition({ ...call(merging, column), parameters }, when);
}

const asNumber = (stored: Call): Measure => ({
  stored: [stored],
  answer: ([partials]) => rolledUp(stored, partials as Partials),
});

/** The state of these does not depend on the levels that are asked of it. With a combinator, its type does. */
const quantileFamily = /^quantiles?(?!GK|DD|\w*(?:If|Array|OrNull|OrDefault|Distinct|ForEach|Map))((?:[A-Z]\w*)?)$/;

/** Their states merge rightly only if each holds a run of consecutive rows. */
const followsNeighbours = /^(deltaSum|groupArrayMoving)/;

function asState(aggregate: Call): Measure {
  const name = stateStem(aggregate);
  if (/State|Sample/.test(name) || followsNeighbours.test(name)) decline(`${name} cannot be merged`);
  const stem = name.replace(/Merge$/, '');
  const family = stem === name ? quantileFamily.exec(stem) : null;
  return {
    stored: [family ? call(`quantile${family[1]}State`, ...aggregate.args) : { ...aggregate, name: `${name}State` }],
    answer([partials]) {
      const { column, when } = partials as Partials;
      return withCondition({ ...call(`${stem}Merge`, column), parameters: aggregate.parameters }, when);
    },
  };
}

/** Wider numbers are often hashes, for which a bitmap is slower and larger than a set. */
const fitsBitmap = /^(U?Int(8|16|32)|Date|IPv4)$/;

function asBitmap(value: Expr, mayBeNull: boolean, when: Expr | undefined): Measure {
  const number = call('toUInt32', value);
  const isThere = call('isNotNull', value);
  const state = mayBeNull
    ? withCondition(
        call('groupBitmapState', call('ifNull', number, integerLiteral(0))),
        when ? call('and', isThere, when) : isThere,
      )
    : withCondition(call('groupBitmapState', number), when);
  return { stored: [state], answer: ([partials]) => call('bitmapCardinality', rolledUp(state, partials as Partials)) };
}

/** Sums, counts and extremes are stored as plain numbers, which the compiled engine reads. All else is a state. */
export async function measureOf(aggregate: Call, typeOf: TypeOf): Promise<Measure> {
  const plain = unlessDeclinedNow(() => plainAggregate(aggregate));
  if (!plain) return asState(aggregate);
  const { name, argument, when } = plain;
  if (!argument) return asNumber(aggregate);
  const typeName = await typeOf(argument, { exact: true });
  const type = scalarType(typeName);
  const mayBeNull = /^(LowCardinality\()?(Nullable|Variant|Dynamic|SimpleAggregateFunction)/.test(typeName);
  const count = withCondition(mayBeNull ? call('count', argument) : rowCount, when);
  switch (name) {
    case 'count':
      return asNumber(count);
    case 'sum':
      return asNumber(aggregate);
    case 'min':
    case 'max':
      // A group in which no row meets the condition would hold its type's default, which is no candidate.
      return when ? asState(aggregate) : asNumber(aggregate);
    case 'avg': {
      const isDecimal = typeName.includes('Decimal(');
      if (!isDecimal && type?.family !== 'integer' && type?.family !== 'float') return asState(aggregate);
      const sum = withCondition(call('sum', argument), when);
      return {
        stored: [sum, count],
        answer([sums, counts]) {
          const total = rolledUp(sum, sums as Partials);
          return call('divide', isDecimal ? call('toFloat64', total) : total, rolledUp(count, counts as Partials));
        },
      };
    }
    case 'uniqExact':
      return fitsBitmap.test(type?.name ?? '') ? asBitmap(argument, mayBeNull, when) : asState(aggregate);
  }
}
