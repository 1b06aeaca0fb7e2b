import type { Vocabulary } from '#kernel';
import { type DataInsert, type Fragment, resultSettings } from '#planner';
import { integerLiteral, type Query, type Setting, stringLiteral } from '#sql';

/** The kernel applies them to the whole of an INSERT SELECT. */
function closingSettings(query: Query | undefined): readonly Setting[] {
  return query?.kind === 'setOperation'
    ? closingSettings(query.rest.at(-1)?.query ?? query.first)
    : (query?.settings ?? []);
}

function atDefault(name: string, { settings }: Vocabulary): Setting {
  const text = settings.get(name)?.value ?? '';
  return { name, value: /^-?\d+$/.test(text) ? integerLiteral(BigInt(text)) : stringLiteral(text) };
}

/** What shapes the result of an INSERT SELECT's own query must not cut short those of its views. */
export function viewSettings(
  inserts: readonly DataInsert[],
  source: Fragment | undefined,
  vocabulary: Vocabulary,
): Setting[] {
  const given = [...inserts.flatMap(({ settings }) => settings), ...closingSettings(source?.query)];
  return [...new Set(given.map(({ name }) => name))]
    .filter((name) => resultSettings.test(name))
    .map((name) => atDefault(name, vocabulary));
}
