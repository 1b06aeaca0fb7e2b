/** What a cuboid stores for an aggregate, how that rolls up, and how it gives the aggregate back. */
import { present } from '#common';
import { scalarType } from '#kernel';
import { decline, plainAggregate, stateStem, type TypeOf, unlessDeclinedNow } from '#planner';
import { allOf, type Call, call, type Expr, integerLiteral, nullLiteral } from '#sql';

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

const canBeNull = (type: string) =>
  /^(LowCardinality\(|SimpleAggregateFunction\(\w+, )*(Nullable|Variant|Dynamic)/.test(type);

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

/** Their states merge rightly only if each holds a run of consecutive rows. */
const followsNeighbours = /^(deltaSum|groupArrayMoving)/;

function merged(stem: string, { parameters }: Call, partials: Partials | undefined): Call {
  const { column, when } = present(partials);
  return withCondition({ ...call(`${stem}Merge`, column), parameters }, when);
}

function asState(aggregate: Call): Measure {
  const name = stateStem(aggregate);
  if (/State|Sample/.test(name) || followsNeighbours.test(name)) decline(`${name} cannot be merged`);
  return {
    stored: [{ ...aggregate, name: `${name}State` }],
    answer: ([partials]) => merged(name.replace(/Merge$/, ''), aggregate, partials),
  };
}

const quantileFamily =
  /^quantile(s?)((?:Exact(?:Low|High|Inclusive|Exclusive)?|Timing|TDigest|BFloat16|Deterministic|Interpolated)?(?:Weighted(?:Interpolated)?)?)(?:If)?$/;

/** One state serves all levels. The kernel agrees only if that has no condition and no NULL in its type. */
function asQuantile(aggregate: Call, types: readonly string[]): Measure {
  const [, plural, method] = present(quantileFamily.exec(stateStem(aggregate)));
  const { plain, when } = withoutCondition(aggregate);
  const nullable = plain.args.filter((_, index) => canBeNull(present(types[index])));
  const counted = allOf([...nullable.map((it) => call('isNotNull', it)), ...(when ? [when] : [])]);
  const values = plain.args.map((it) => (nullable.includes(it) ? call('assumeNotNull', it) : it));
  const state = withCondition(call(`quantile${method}State`, ...values), counted);
  const count = withCondition(rowCount, counted);
  return {
    stored: nullable.length > 0 ? [state, count] : [state],
    answer([states, counts]) {
      const value = merged(plain.name, aggregate, states);
      // An array of levels is never NULL.
      return counts && !plural
        ? call('if', call('greater', rolledUp(count, counts), integerLiteral(0)), value, nullLiteral)
        : value;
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
  if (quantileFamily.test(aggregate.name))
    return asQuantile(aggregate, await Promise.all(aggregate.args.map((it) => typeOf(it, { exact: true }))));
  const plain = unlessDeclinedNow(() => plainAggregate(aggregate));
  if (!plain) return asState(aggregate);
  const { name, argument, when } = plain;
  if (!argument) return asNumber(aggregate);
  const typeName = await typeOf(argument, { exact: true });
  const type = scalarType(typeName);
  const mayBeNull = canBeNull(typeName);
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
