/** Which settings can change what an expression means. Shortcuts evaluate expressions under the defaults. */
import type { TableSchema } from '#catalog';
import type { Vocabulary } from '#kernel';
import { printExpr, type Query, type Setting } from '#sql';
import type { BoundQuery } from './bind.ts';
import { visitDeep } from './deep.ts';
import { settingText } from './settings.ts';

/** Settings that leave the meaning of every expression over one table as it is. */
const neutralSettings =
  /^(max_(threads|block_size|execution_time|memory_usage|insert_|bytes_(ratio_)?before_external)|min_insert_block|join_use_nulls|join_algorithm|priority)/;

/** Drivers send these with every query. They reach only expressions that read or write JSON, or infer a type. */
const jsonSettings =
  /^(output_format_json_quote_64bit_integers|input_format_(skip_unknown_fields|import_nested_json)|cast_string_to_dynamic_use_inference)$/;
const jsonNames = /json|dynamic/i;

/** A query, and the tables that it reads. */
interface Subject {
  readonly query: Query;
  readonly tables: readonly { readonly schema: TableSchema }[];
}

function involvesJson({ query, tables }: Subject): boolean {
  const names = tables.map(({ schema }) => JSON.stringify(schema));
  visitDeep(query, {
    expr: (expr) => names.push(expr.kind === 'call' ? expr.name : expr.kind === 'literal' ? printExpr(expr) : ''),
  });
  return names.some((name) => jsonNames.test(name));
}

/** The first setting under which a shortcut cannot be sure what an expression means. */
export function meaningfulSetting(
  settings: readonly Setting[],
  subject: Subject,
  vocabulary: Vocabulary,
): string | undefined {
  const changed = settings.filter((setting) => settingText(setting) !== vocabulary.settings.get(setting.name)?.value);
  return changed.find(({ name }) => (jsonSettings.test(name) ? involvesJson(subject) : !neutralSettings.test(name)))
    ?.name;
}

/** The same for a whole bound query, given the settings from outside it. */
export function meaningfulSettingOf(
  { query, reads, settings }: BoundQuery,
  outside: { readonly settings: readonly Setting[]; readonly vocabulary: Vocabulary },
): string | undefined {
  const tables = reads.map(({ table }) => table);
  return meaningfulSetting([...outside.settings, ...settings], { query, tables }, outside.vocabulary);
}
