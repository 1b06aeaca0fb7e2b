/** The cubes, what a ClickHouse user would make by hand in their place, and the words in which each is queried. */
import { hour, timeText } from './time.ts';

/** It counts exactly, so its answer does not depend on how its states were merged. It takes no negative values. */
const lateness = 'greatest(delay, 0)';

export const cubes = {
  traffic: `CUBOID (origin, hour) CUBOID (origin, day) CUBOID (origin, day, destination) ORDER BY (origin, day, hour)
    AS SELECT origin, toDate(date) AS day, toStartOfHour(date) AS hour, destination,
      count(), sum(distance), avg(delay), max(delay)
    FROM flights GROUP BY origin, day, hour, destination`,
  spread: `CUBOID (origin, day) ORDER BY (origin, day)
    AS SELECT origin, toDate(date) AS day, uniqExact(destination), quantileTiming(${lateness})
    FROM flights GROUP BY origin, day`,
};

const sums = {
  engine: 'MergeTree',
  stored: 'count() AS departures, sum(distance) AS flown, sum(delay) AS waited, max(delay) AS longest',
  projected: 'count(), sum(distance), avg(delay), max(delay)',
};

/** One for each cuboid, with its grain and its order. */
const grains = {
  hourly: { ...sums, keys: ['origin', 'toStartOfHour(date) AS hour'] },
  daily: { ...sums, keys: ['origin', 'toDate(date) AS day'] },
  routes: { ...sums, keys: ['origin', 'toDate(date) AS day', 'destination'] },
  states: {
    engine: 'AggregatingMergeTree',
    stored: `uniqExactState(destination) AS destinations, quantileTimingState(${lateness}) AS delays`,
    projected: `uniqExact(destination), quantileTiming(0.5)(${lateness}), quantileTiming(0.95)(${lateness})`,
    keys: ['origin', 'toDate(date) AS day'],
  },
};

type Grain = keyof typeof grains;

const layouts = [
  { granularity: 256, parts: 'compact' },
  { granularity: 1024, parts: 'compact' },
  { granularity: 1024, parts: 'wide' },
  { granularity: 8192, parts: 'wide' },
] as const;

type Layout = (typeof layouts)[number];

const rollupName = (grain: string, { granularity, parts }: Layout) => `${grain}_${granularity}_${parts}`;

const projectionGranularity = 1024;

export const projectionStatements = Object.entries(grains).map(([grain, { keys, projected }]) => {
  const exprs = keys.map((key) => key.replace(/ AS .*/, '')).join(', ');
  return `ALTER TABLE flights ADD PROJECTION ${grain} (SELECT ${exprs}, ${projected} GROUP BY ${exprs})
    WITH SETTINGS (index_granularity = ${projectionGranularity})`;
});

/** Small compressed blocks, so that reading a granule unpacks no more than that. */
export const rollupStatements = Object.entries(grains).flatMap(([grain, { engine, keys, stored }]) => {
  const names = keys.map((key) => key.replace(/.* AS /, '')).join(', ');
  return layouts.flatMap((layout, index) => {
    const aggregated = `${keys.join(', ')}, ${stored} FROM flights GROUP BY ${names}`;
    return [
      `CREATE TABLE ${rollupName(grain, layout)} ENGINE = ${engine} ORDER BY (${names})
        SETTINGS index_granularity = ${layout.granularity}, min_compress_block_size = 4096,
          min_bytes_for_wide_part = ${layout.parts === 'wide' ? 0 : 2 ** 40}
        AS SELECT ${index === 0 ? aggregated : `* FROM ${rollupName(grain, layouts[0])}`}`,
      `OPTIMIZE TABLE ${rollupName(grain, layout)} FINAL`,
    ];
  });
});

interface Range {
  readonly from: number;
  readonly to: number;
}

export interface Source {
  readonly name: string;
  /** What ClickHouse needs to read it. */
  readonly settings: string;
  table(grain: Grain): string;
  readonly time: string;
  readonly hour: string;
  readonly day: string;
  readonly month: string;
  /** The condition for a range of whole hours. */
  hours(range: Range): string;
  days(range: Range): string;
  /** What follows FROM, for the rows that meet a condition between any two seconds, both included. */
  rowsBetween(range: Range, condition: string): string;
  readonly count: string;
  readonly miles: string;
  readonly meanDelay: string;
  readonly worstDelay: string;
  readonly destinations: string;
  delayAt(level: number): string;
}

const within =
  (time: string, characters = 19) =>
  ({ from, to }: Range) =>
    `${time} >= '${timeText(from).slice(0, characters)}' AND ${time} < '${timeText(to).slice(0, characters)}'`;
const withinDays = (day: string) => within(day, 10);

/** The queries as their user wrote them. Cubehouse is sent only these. */
export function rawRows(table = 'flights'): Source {
  return {
    name: 'raw table',
    settings: 'optimize_use_projections = 0',
    table: () => table,
    time: 'date',
    hour: 'toStartOfHour(date)',
    day: 'toDate(date)',
    month: 'toStartOfMonth(date)',
    hours: within('date'),
    days: within('date'),
    rowsBetween: ({ from, to }, condition) =>
      `${table} WHERE ${condition} AND date >= toDateTime(${from}) AND date <= toDateTime(${to})`,
    count: 'count()',
    miles: 'sum(distance)',
    meanDelay: 'avg(delay)',
    worstDelay: 'max(delay)',
    destinations: 'uniqExact(destination)',
    delayAt: (level) => `quantileTiming(${level})(${lateness})`,
  };
}

export const raw = rawRows();

/** ClickHouse uses a projection only for a query that is rewritten in terms of its keys. */
export const projections: Source = {
  ...raw,
  name: 'projections',
  settings: 'optimize_use_projections = 1',
  month: `toStartOfMonth(${raw.day})`,
  hours: within(raw.hour),
  days: withinDays(raw.day),
};

function rollupsIn(layout: Layout): Source {
  const table = (grain: Grain) => rollupName(grain, layout);
  return {
    name: `${layout.parts} rollups, granules of ${layout.granularity}`,
    settings: raw.settings,
    table,
    time: 'hour',
    hour: 'hour',
    day: 'day',
    month: 'toStartOfMonth(day)',
    hours: within('hour'),
    days: withinDays('day'),
    rowsBetween({ from, to }, condition) {
      const whole = { from: hour * Math.ceil(from / hour), to: hour * Math.floor(to / hour) };
      const edges = [
        { from, to: whole.from },
        { from: whole.to, to: to + 1 },
      ].map(raw.hours);
      return `(SELECT hour, departures, waited FROM ${table('hourly')} WHERE ${condition} AND ${within('hour')(whole)}
        UNION ALL SELECT date, 1, delay FROM flights WHERE ${condition} AND (${edges.join(' OR ')}))`;
    },
    count: 'sum(departures)',
    miles: 'sum(flown)',
    meanDelay: 'sum(waited) / sum(departures)',
    worstDelay: 'max(longest)',
    destinations: 'uniqExactMerge(destinations)',
    delayAt: (level) => `quantileTimingMerge(${level})(delays)`,
  };
}

export const rollups = layouts.map(rollupsIn);
