/** Tells what share of a scan's rows pass its filter, from a few of them. */
import { present } from '#common';
import { scalarType } from '#kernel';
import type { Plan } from '../plan/plan.ts';
import { morselFields, morselLength } from './job.ts';

const sampledMorsels = 64;
const rowsPerMorsel = 256;
const count = { name: 'count', type: present(scalarType('UInt64')), operands: [] } as const;

export const countingPlan = (plan: Plan): Plan => ({
  ...plan,
  scan: { kind: 'groups', keys: [], aggregates: [count] },
});

/** The first rows of evenly spaced morsels. */
export function sampleOf(all: readonly number[]): { morsels: number[]; rows: number } {
  const step = morselLength * Math.ceil(all.length / morselLength / sampledMorsels);
  const morsels: number[] = [];
  let rows = 0;
  for (let at = 0; at < all.length; at += step) {
    const morsel = all.slice(at, at + morselLength);
    morsel[morselFields.rows] = Math.min(rowsPerMorsel, present(morsel[morselFields.rows]));
    rows += present(morsel[morselFields.rows]);
    morsels.push(...morsel);
  }
  return { morsels, rows };
}
