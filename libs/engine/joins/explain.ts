import { printQuery } from '#sql';
import type { FlatJoin } from './flatten.ts';

const titles = { inner: 'Join', left: 'Left join', test: 'Test against' };

/** How each row gets its columns, before the steps of the plan. */
export function explainJoin({ sources, root, links, scalars }: FlatJoin): string[] {
  const nameOf = (place: number) => `${sources[place]?.name} as _t${place}`;
  return [
    ...scalars.map(({ query }) => `Value of: ${printQuery(query)}`),
    `Scan: ${nameOf(root)}`,
    ...links.map(({ place, keys, only }) => {
      const conditions = [...keys.map(({ own, probe }) => `${own.sql} = ${probe.sql}`), ...(only ? [only.sql] : [])];
      return `${titles[sources[place]?.role ?? 'inner']}: ${nameOf(place)} on ${conditions.join(', ')}`;
    }),
  ];
}
