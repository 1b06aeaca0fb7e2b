import { type Metric, register } from 'prom-client';
import { memoize } from './memo.ts';

interface Tally {
  readonly labels: Readonly<Record<string, string | undefined>>;
  /** Of each bucket alone. */
  readonly counts: number[];
  sum: number;
}

const buckets = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, Number.POSITIVE_INFINITY];

/** A Prometheus histogram of durations. The library's own checks its labels at a cost that a small query would feel. */
export class Timings {
  readonly #labelNames: readonly string[];
  readonly #tallies = new Map<string, Tally>();

  constructor(name: string, help: string, labelNames: readonly string[]) {
    this.#labelNames = labelNames;
    const get = async () => ({ name, help, type: 'histogram', values: this.#values(name) });
    register.registerMetric({ name, get } as unknown as Metric);
  }

  observe(ms: number, ...labelValues: string[]): void {
    const tally = memoize(this.#tallies, labelValues.join('\n'), () => ({
      labels: Object.fromEntries(this.#labelNames.map((name, index) => [name, labelValues[index]])),
      counts: buckets.map(() => 0),
      sum: 0,
    }));
    const bucket = buckets.findIndex((seconds) => ms <= 1000 * seconds);
    tally.counts[bucket] = (tally.counts[bucket] ?? 0) + 1;
    tally.sum += ms / 1000;
  }

  #values(name: string) {
    return [...this.#tallies.values()].flatMap(({ labels, counts, sum }) => {
      let count = 0;
      const upTo = buckets.map((seconds, index) => {
        count += counts[index] ?? 0;
        const le = Number.isFinite(seconds) ? seconds : '+Inf';
        return { metricName: `${name}_bucket`, labels: { le, ...labels }, value: count };
      });
      return [
        ...upTo,
        { metricName: `${name}_sum`, labels, value: sum },
        { metricName: `${name}_count`, labels, value: count },
      ];
    });
  }
}
