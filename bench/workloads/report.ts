/** The workloads' figures as tables. A peer's best time is the better of its default set-up and its columns in memory. */
import { present } from '#common';
import { figure, geometricMean, printTable } from '../measure.ts';
import type { PeerName } from '../peers.ts';
import { type SystemName, systemNames } from './kept.ts';
import type { Pass } from './timing.ts';

export type Passes = Readonly<Record<SystemName, Pass>>;

export interface Result {
  readonly title: string;
  readonly names: readonly string[];
  readonly full: Passes;
  /** On a tenth of the rows. */
  readonly tenth?: Passes;
}

type Times = (pass: Pass) => number[];

const peers = ['ClickHouse', 'DuckDB'] as const;

export const ratio = (value: number) => `${value.toFixed(value < 10 ? 2 : 1)}x`;

const first: Times = ({ timings }) => timings.map((it) => it.first.ms);
const early: Times = ({ timings }) => timings.map((it) => it.earlyMs);
const byDefault: Times = ({ timings }) => timings.map((it) => it.warm.ms);
const best: Times = (pass) => byDefault(pass).map((ms, at) => Math.min(ms, pass.inMemory?.timings[at]?.warm.ms ?? ms));

/** How many times as fast as the peer Cubehouse is, for each query. */
export function speedUps(passes: Passes, peer: PeerName, times = best): number[] {
  const ours = times(passes.Cubehouse);
  return times(passes[peer]).map((ms, at) => ms / present(ours[at]));
}

/** The queries on which Cubehouse is both 20% and 2 ms behind ClickHouse. */
function slower({ names, full }: Result, times: Times): string[] {
  const theirs = times(full.ClickHouse);
  return times(full.Cubehouse).flatMap((ms, at) => {
    const peer = present(theirs[at]);
    return ms > 1.2 * peer && ms > peer + 2 ? `${names[at]} (${figure(ms)} for ${figure(peer)})` : [];
  });
}

const comparisons = { 'at its best': best, 'by default': byDefault, 'on first runs': first };

export function printQueries(result: Result): void {
  const { title, names, full } = result;
  const columns = [
    ...systemNames.map((name) => ({ name, values: best(full[name]), show: figure })),
    ...peers.map((peer) => ({ name: `v ${peer}`, values: speedUps(full, peer), show: ratio })),
    ...peers.map((peer) => ({ name: `default ${peer}`, values: byDefault(full[peer]), show: figure })),
    { name: 'first: Cubehouse', values: first(full.Cubehouse), show: figure },
    { name: 'first: ClickHouse', values: first(full.ClickHouse), show: figure },
    { name: 'next three: Cubehouse', values: early(full.Cubehouse), show: figure },
  ];
  printTable(
    [`${title}, ms`, 'route', ...columns.map(({ name }) => name), 'loading after'],
    [
      ...full.Cubehouse.timings.map(({ warm, afterMs }, at) => [
        present(names[at]),
        warm.route ?? '',
        ...columns.map(({ values, show }) => show(present(values[at]))),
        afterMs > 0 ? String(afterMs) : '',
      ]),
      ['geometric mean', '', ...columns.map(({ values, show }) => show(geometricMean(values)))],
    ],
  );
  for (const [label, times] of Object.entries(comparisons))
    console.log(`Over 20% and 2 ms slower than ClickHouse ${label}: ${slower(result, times).join(', ') || 'none'}.`);
}

function printSpeeds(results: readonly Result[]): void {
  const means = (full: Passes, times: Times) => peers.map((peer) => ratio(geometricMean(speedUps(full, peer, times))));
  printTable(
    [
      'geometric mean, ms',
      ...systemNames,
      ...peers.map((peer) => `v ${peer}`),
      'v their defaults',
      'first runs v theirs',
      'next three v theirs',
      'compiled',
      'slower: best, default, first',
    ],
    results.map((result) => {
      const { title, names, full } = result;
      const compiled = full.Cubehouse.timings.filter(({ warm }) => warm.route === 'compiled');
      return [
        title,
        ...systemNames.map((name) => figure(geometricMean(best(full[name])))),
        ...means(full, best),
        means(full, byDefault).join(', '),
        means(full, first).join(', '),
        means(full, early).join(', '),
        `${compiled.length} of ${names.length}`,
        Object.values(comparisons)
          .map((times) => slower(result, times).length)
          .join(', '),
      ];
    }),
  );
}

function printSizes(results: readonly Result[]): void {
  const peaks = ({ peakMegabytes, inMemory }: Pass) =>
    peakMegabytes.toFixed(0) + (inMemory ? ` (${inMemory.peakMegabytes.toFixed(0)})` : '');
  const growth = ({ full, tenth }: Result, measure: (pass: Pass) => number) =>
    tenth ? systemNames.map((name) => ratio(measure(full[name]) / measure(tenth[name]))).join(', ') : '';
  printTable(
    ['peak MB (with columns in memory)', ...systemNames, 'from a tenth of the rows, for each: time', 'memory'],
    results.map((result) => [
      result.title,
      ...systemNames.map((name) => peaks(result.full[name])),
      growth(result, (pass) => geometricMean(byDefault(pass))),
      growth(result, ({ peakMegabytes }) => peakMegabytes),
    ]),
  );
}

export function printSummary(results: readonly Result[]): void {
  printSpeeds(results);
  printSizes(results);
}
