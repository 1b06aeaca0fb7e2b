/** Where the name of a WITH table can be seen. */
import type { Query, Select } from '#sql';

/** Those of `outer`, and those that the query adds. The WITH of a set operation's first branch reaches the others. */
export function commonTablesIn(query: Query, outer: ReadonlySet<string>): ReadonlySet<string> {
  if (query.kind === 'setOperation') return commonTablesIn(query.first, outer);
  const own = (query.with ?? []).flatMap((item) => (item.kind === 'commonTable' ? [item.name] : []));
  return own.length > 0 ? new Set([...outer, ...own]) : outer;
}

/** Inside its own body, a name still means what it meant outside. */
export function commonTablesInBody(body: Query, holder: Select, outer: ReadonlySet<string>): ReadonlySet<string> {
  const visible = new Set(commonTablesIn(holder, outer));
  const own = holder.with?.find((item) => item.kind === 'commonTable' && item.query === body);
  if (own?.kind === 'commonTable' && !holder.recursive && !outer.has(own.name)) visible.delete(own.name);
  return visible;
}
