/** What dashboards ask of the flights. A panel is written once, in the words of whatever it reads. */
import { randomOf } from '../../tests/support/random.ts';
import type { Source } from './sources.ts';
import { day, hour } from './time.ts';

export type Query = (source: Source) => string;

/** What filters choose from. Times are in seconds. */
export interface Domain {
  /** An airport is chosen as often as it has routes, so hubs come up most. */
  readonly routes: readonly (readonly [origin: string, destination: string])[];
  /** Both are at midnight. */
  readonly start: number;
  readonly end: number;
  /** Every range holds this time. */
  readonly through?: number;
}

function filtersOf({ routes, start, end, through }: Domain, seed: number) {
  const { below, pick, some } = randomOf(seed);
  const origin = () => `'${pick(routes)[0]}'`;
  return {
    below,
    origin,
    route: () => pick(routes),
    origins: (min: number, max: number) => some(min, max, origin).join(', '),
    /** From `min` to `max` whole units. */
    range(unit: number, min: number, max: number) {
      const length = unit * (min + below(max - min + 1));
      const from =
        through === undefined
          ? start + unit * below(Math.max(1, (end - start - length / 2) / unit) | 0)
          : through - (through % unit) - unit * below(length / unit);
      return { from, to: from + length };
    },
  };
}

type Panel = (filters: ReturnType<typeof filtersOf>) => Query;

const hourlySeries: Panel = (filters) => {
  const [origin, range] = [filters.origin(), filters.range(hour, 12, 72)];
  return (s) => `SELECT ${s.hour} AS t, ${s.count} AS n, ${s.meanDelay} AS mean FROM ${s.table('hourly')}
    WHERE origin = ${origin} AND ${s.hours(range)} GROUP BY t ORDER BY t`;
};

const dailySeries: Panel = (filters) => {
  const [origin, range] = [filters.origin(), filters.range(day, 7, 90)];
  return (s) => `SELECT ${s.day} AS t, ${s.count} AS n, ${s.meanDelay} AS mean FROM ${s.table('daily')}
    WHERE origin = ${origin} AND ${s.days(range)} GROUP BY t ORDER BY t`;
};

const topRoutes: Panel = (filters) => {
  const [origins, range] = [filters.origins(1, 3), filters.range(day, 7, 90)];
  return (s) => `SELECT origin, destination, ${s.count} AS n, ${s.miles} AS miles FROM ${s.table('routes')}
    WHERE origin IN (${origins}) AND ${s.days(range)}
    GROUP BY origin, destination ORDER BY n DESC, origin, destination LIMIT 10`;
};

const totals: Panel = (filters) => {
  const [origins, range] = [filters.origins(2, 6), filters.range(day, 7, 365)];
  return (s) => `SELECT ${s.count} AS n, ${s.miles} AS miles, ${s.worstDelay} AS worst FROM ${s.table('daily')}
    WHERE origin IN (${origins}) AND ${s.days(range)}`;
};

const monthlySeries: Panel = (filters) => {
  const [origin, range] = [filters.origin(), filters.range(day, 180, 365)];
  return (s) => `SELECT ${s.month} AS t, ${s.count} AS n, ${s.miles} AS miles FROM ${s.table('daily')}
    WHERE origin = ${origin} AND ${s.days(range)} GROUP BY t ORDER BY t`;
};

const delayOfRoute: Panel = (filters) => {
  const [[origin, destination], range] = [filters.route(), filters.range(day, 7, 90)];
  return (s) => `SELECT ${s.meanDelay} AS mean, ${s.worstDelay} AS worst FROM ${s.table('routes')}
    WHERE origin = '${origin}' AND destination = '${destination}' AND ${s.days(range)}`;
};

/** No sort order helps this one: it reads every airport. */
const worstAirports: Panel = (filters) => {
  const [least, range] = [10 + filters.below(200), filters.range(day, 7, 90)];
  return (s) => `SELECT origin, ${s.meanDelay} AS mean FROM ${s.table('daily')} WHERE ${s.days(range)}
    GROUP BY origin HAVING ${s.count} >= ${least} ORDER BY mean DESC, origin LIMIT 10`;
};

/** As Grafana's macros write it: the range starts and ends at any second. */
const grafanaSeries: Panel = (filters) => {
  const [origin, range] = [filters.origin(), filters.range(1, day, 14 * day)];
  const interval = `INTERVAL ${range.to - range.from > 4 * day ? 6 : 1} hour`;
  return (s) => `SELECT toStartOfInterval(${s.time}, ${interval}) AS t, ${s.count} AS n, ${s.meanDelay} AS mean
    FROM ${s.rowsBetween(range, `origin = ${origin}`)} GROUP BY t ORDER BY t`;
};

const distinctDestinations: Panel = (filters) => {
  const [origins, range] = [filters.origins(1, 3), filters.range(day, 7, 90)];
  return (s) => `SELECT origin, ${s.destinations} AS n FROM ${s.table('states')}
    WHERE origin IN (${origins}) AND ${s.days(range)} GROUP BY origin ORDER BY origin`;
};

const delayPercentiles: Panel = (filters) => {
  const [origin, range] = [filters.origin(), filters.range(day, 30, 180)];
  return (s) => `SELECT ${s.month} AS t, ${s.delayAt(0.5)} AS p50, ${s.delayAt(0.95)} AS p95 FROM ${s.table('states')}
    WHERE origin = ${origin} AND ${s.days(range)} GROUP BY t ORDER BY t`;
};

export const mixes = {
  dashboard: [hourlySeries, dailySeries, topRoutes, totals, monthlySeries, delayOfRoute, worstAirports],
  grafana: [grafanaSeries],
  states: [distinctDestinations, delayPercentiles],
} satisfies Record<string, readonly Panel[]>;

export type Mix = keyof typeof mixes;

/** The panels take turns, each time with new filter values. */
export function drawQueries(mix: Mix, domain: Domain, seed: number, count: number): Query[] {
  const filters = filtersOf(domain, seed);
  const rounds = Array.from({ length: Math.ceil(count / mixes[mix].length) }, () => mixes[mix]);
  return rounds.flatMap((panels) => panels.map((panel) => panel(filters))).slice(0, count);
}
