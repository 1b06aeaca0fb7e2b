/** Runs on the engine those SELECTs of a statement that it takes, from the inside out. */
import { LRUCache } from 'lru-cache';
import { present, settleAll } from '#common';
import { type CompiledEngine, type Plan, type RunOptions, TooManyValues } from '#engine';
import { decodeNative, type Vocabulary } from '#kernel';
import type { Mounts } from '#parts';
import {
  countsLimitedRows,
  Declined,
  Describer,
  decline,
  type Fragment,
  fragmentFor,
  nothingRead,
  orReason,
  type ReadStatistics,
  together,
} from '#planner';
import { printQuery, type Query, type Select } from '#sql';
import { hasGroupingSets, overPlainGroups } from './grouping-sets.ts';
import { overGiven, type StepResult } from './results.ts';
import { hasSubqueries, type Step, type Steps, stepsOf } from './steps.ts';
import { atOneTime } from './surroundings.ts';
import { withGroupsApart, worksOnGroups } from './windows.ts';

export interface Served {
  /** Means the same as the fragment's query. */
  readonly query: Query;
  /** For SELECTs of `query`. One for `query` itself is in the format that was asked for, and the others in Native. */
  readonly results: ReadonlyMap<Query, StepResult>;
  /** Of the stored tables. */
  readonly statistics: ReadStatistics;
  /** The time that its steps saw. */
  readonly nowMs: number;
}

/** Past this many, handing values over takes long, and on the thread that answers everyone. */
const valuesMax = 500_000;
const innerOptions = { format: 'Native', useCompiledEngine: true, isPartial: true, isStep: true, valuesMax } as const;

type Attempt<T> = (fragment: Fragment, step: Step, inputs: readonly T[]) => Promise<T>;

/** Tries each step as soon as its inputs are there. Declines if all of them do. */
async function attemptAll<T extends { readonly plan: Plan }>(
  { query, steps, settings }: Steps,
  whole: Fragment,
  attempt: Attempt<T>,
): Promise<Map<Step, T | Declined>> {
  const outcomes = new Map<Step, Promise<T | Declined>>();
  const take = async (step: Step) => {
    const inputs: T[] = [];
    for (const earlier of 'inputs' in step ? step.inputs : []) {
      const input: T | Declined = await present(outcomes.get(earlier));
      if (input instanceof Declined) return input;
      inputs.push(input);
    }
    const plans = inputs.map(({ plan }) => plan);
    const { select, table } =
      'inputs' in step ? overGiven(step.select, plans, settings) : { ...step, table: undefined };
    const own = select.with && { ...select, with: select.with.filter(({ kind }) => kind !== 'commonTable') };
    // The settings of a subquery must not shape the output.
    const fragment = fragmentFor(own ?? select, whole, step.select === query ? whole.settings : settings);
    const outcome = await attempt(table ? { ...fragment, tables: [table] } : fragment, step, inputs);
    const { header } = outcome.plan;
    const hasNamesakes = step.select !== query && new Set(header.map(({ name }) => name)).size < header.length;
    return hasNamesakes ? decline('two columns have one name') : outcome;
  };
  for (const step of steps) outcomes.set(step, orReason<T | Declined>(take(step)));
  const settled = await settleAll([...outcomes.values()]);
  if (settled.every((outcome) => outcome instanceof Declined)) throw settled[0];
  return new Map(steps.map((step, at) => [step, present(settled[at])]));
}

export const hasInnerQueries = (query: Query) => hasSubqueries(query) || hasGroupingSets(query) || worksOnGroups(query);

export class InnerQueries {
  readonly #mounts: Mounts;
  readonly #describer = new Describer();
  readonly #engine: CompiledEngine;
  readonly #vocabulary: Vocabulary;
  /** SELECTs whose results were too large, so that they are not computed twice each time. */
  readonly #large = new LRUCache<string, true>({
    maxSize: 1 << 20,
    sizeCalculation: (_, sql) => sql.length,
    ttl: 600_000,
  });

  constructor(engine: CompiledEngine, mounts: Mounts, vocabulary: Vocabulary) {
    this.#mounts = mounts;
    this.#engine = engine;
    this.#vocabulary = vocabulary;
  }

  /** Declines if the engine served nothing. */
  async run(fragment: Fragment, options: RunOptions, signal: AbortSignal): Promise<Served> {
    const [isCounted, nowMs] = [countsLimitedRows(options.format), options.nowMs ?? Date.now()];
    const found = await this.#stepsOf(fragment, isCounted);
    const outcomes = await attemptAll<StepResult>(found, fragment, async (own, step, inputs) => {
      this.#checkSize(step.select);
      const blocks = inputs.flatMap((input) =>
        input.kind === 'written' ? decodeNative(input.body) : decline('the kernel finishes an input'),
      );
      const wanted = {
        ...(step.select === found.query ? options : innerOptions),
        nowMs,
        runSubquery: options.runSubquery,
      };
      try {
        const answer = await this.#engine.run(own, wanted, signal, 'inputs' in step ? blocks : undefined);
        // Pages of a grouped subquery take their total from this count, which the kernel makes exact.
        if (isCounted && 'inputs' in step && answer.plan.scan.kind === 'topRows')
          decline('it counts the rows before its limit');
        return answer.kind === 'written'
          ? answer
          : { ...answer, query: (file) => atOneTime(answer.query(file), nowMs) };
      } catch (error) {
        if (error instanceof TooManyValues) this.#large.set(printQuery(step.select), true);
        throw error;
      }
    });
    const results = new Map<Query, StepResult>();
    let statistics = nothingRead;
    for (const [step, outcome] of outcomes) {
      if (outcome instanceof Declined) continue;
      results.set(step.select, outcome);
      if (!('inputs' in step)) statistics = together(statistics, outcome.statistics);
    }
    return { query: found.query, results, statistics, nowMs };
  }

  /** The steps that the engine would take. Declines if there are none. */
  async explain(fragment: Fragment): Promise<string[]> {
    const found = await this.#stepsOf(fragment, false);
    const outcomes = await attemptAll<{ plan: Plan; steps: string[] }>(found, fragment, async (own, step, inputs) => {
      this.#checkSize(step.select);
      if (inputs.some(({ plan }) => !plan.finish.columns || !plan.finish.selection))
        decline('the kernel finishes an input');
      return this.#engine.explain(own);
    });
    const numberOf = (step: Step) => found.steps.indexOf(step) + 1;
    const lines = [...outcomes].flatMap(([step, outcome]) => {
      const source =
        'inputs' in step ? step.inputs.map((input) => `step ${numberOf(input)}`) : step.tables.map(({ name }) => name);
      const title = `Step ${numberOf(step)}, over ${source.join(', ')}`;
      if (outcome instanceof Declined) return `${title}: kernel, because ${outcome.message}`;
      return [title, ...outcome.steps.map((line) => `  ${line}`)];
    });
    return found.steps.at(-1)?.select === found.query ? lines : [...lines, 'The kernel runs the rest'];
  }

  async #stepsOf(written: Fragment, isCounted: boolean): Promise<Steps> {
    const { query } = written;
    const context = { mounts: this.#mounts, describer: this.#describer, vocabulary: this.#vocabulary };
    const isRewritten = hasGroupingSets(query) && !hasSubqueries(query);
    const fragment = isRewritten
      ? await overPlainGroups(written, query, context)
      : await withGroupsApart(written, context);
    const found = stepsOf(fragment, this.#vocabulary, isCounted);
    return found?.steps.length ? found : decline('no SELECT in it reads stored tables and can run by itself');
  }

  #checkSize(select: Select): void {
    if (this.#large.size > 0 && this.#large.has(printQuery(select))) decline('its result is large');
  }
}
