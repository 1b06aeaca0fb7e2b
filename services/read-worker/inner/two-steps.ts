/** A SELECT, written as one over a subquery that groups. */
import { present, QueryError } from '#common';
import type { Vocabulary } from '#kernel';
import type { Mounts } from '#parts';
import { type Describer, decline, type Fragment, meaningfulSetting, named, stagePrefix, structureOf } from '#planner';
import type { Select } from '#sql';

export interface RewriteContext {
  readonly mounts: Mounts;
  readonly describer: Describer;
  readonly vocabulary: Vocabulary;
}

export interface TwoSteps {
  readonly inner: Select;
  /** It lacks its FROM, and the names of its columns. */
  readonly outer: Select;
}

/** Below this, the kernel needs no longer for the whole query than for its last step. */
export const rowsMin = 100_000;

/** Declines unless the steps give the names and types of `select`, which reads the fragment's tables. */
export async function joined(
  select: Select,
  { inner, outer }: TwoSteps,
  fragment: Fragment,
  { mounts, describer, vocabulary }: RewriteContext,
): Promise<Select> {
  const settings = [...fragment.settings, ...(select.settings ?? [])];
  const meaningful = meaningfulSetting(settings, fragment, vocabulary);
  if (meaningful) decline(`it sets ${meaningful}`);
  const process = await mounts.define(...fragment.tables);
  const ofTypes = settings.filter(({ name }) => name === 'join_use_nulls').slice(-1);
  const describe = (query: Select) =>
    describer.header(process, query, ofTypes).catch((error) => {
      if (error instanceof QueryError) decline(error.message);
      throw error;
    });
  const header = await describe(select);
  const names = [...header, ...fragment.tables.flatMap(({ schema }) => schema.columns)].map(({ name }) => name);
  if (names.some((name) => name.startsWith(stagePrefix)) || header.length !== outer.columns.length)
    decline('its columns cannot be named again');
  const columns = outer.columns.map((expr, at) => named(expr, present(header[at]).name));
  const over = (query: Select): Select => ({ ...outer, columns, from: { source: { kind: 'subquery', query } } });
  // No condition changes a type, and without them one answer serves every value in them.
  const trial = await describe(over({ ...inner, where: undefined }));
  if (structureOf(trial) !== structureOf(header)) decline('two steps would change a type');
  return over(inner);
}
