import { isParcelFormat } from '#wire';
import type { KernelProcess } from './process.ts';

export interface FunctionInfo {
  /** The name that aliases and other spellings stand for. */
  readonly name: string;
  readonly aggregate: boolean;
  /** The kernel's own claim that equal arguments give equal results. */
  readonly deterministic: boolean;
  /** Takes a lambda, or the bare name of a function, as its first argument. */
  readonly higherOrder: boolean;
}

export interface FormatInfo {
  readonly name: string;
  readonly input: boolean;
  readonly output: boolean;
  /** Its reader seeks, so it cannot read a pipe. */
  readonly randomAccess: boolean;
  readonly contentType: string;
}

/** The names that this build of the kernel knows. */
export interface Vocabulary {
  readonly version: string;
  readonly settings: ReadonlyMap<string, { readonly type: string; readonly value: string }>;
  /** Aggregates are found with any combinators, and keep the name as given. */
  findFunction(name: string): FunctionInfo | undefined;
  findFormat(name: string): FormatInfo | undefined;
}

const parcels = { input: false, output: true, randomAccess: false, contentType: 'application/octet-stream' };

export async function readVocabulary(process: KernelProcess): Promise<Vocabulary> {
  const [functionRows, combinatorRows, formatRows, settingRows, versionRows] = await Promise.all([
    process.rows(
      'SELECT name, alias_to, case_insensitive, is_aggregate, deterministic, higher_order FROM system.functions',
    ),
    process.rows('SELECT name FROM system.aggregate_function_combinators WHERE NOT is_internal'),
    process.rows('SELECT name, is_input, is_output, supports_random_access, content_type FROM system.formats'),
    process.rows('SELECT name, type, value FROM system.settings'),
    process.rows('SELECT version()'),
  ]);

  const exact = new Map<string, FunctionInfo>();
  const anyCase = new Map<string, FunctionInfo>();
  for (const [name = '', aliasTo, caseInsensitive, aggregate, deterministic, higherOrder] of functionRows) {
    const info = {
      name: aliasTo || name,
      aggregate: aggregate === '1',
      deterministic: deterministic === '1',
      higherOrder: higherOrder === '1',
    };
    exact.set(name, info);
    if (caseInsensitive === '1') anyCase.set(name.toLowerCase(), info);
  }
  const combinators = combinatorRows.map(([name = '']) => name).sort((a, b) => b.length - a.length);
  const findPlain = (name: string) => exact.get(name) ?? anyCase.get(name.toLowerCase());

  function findFunction(name: string): FunctionInfo | undefined {
    let stem = name;
    for (;;) {
      const found = findPlain(stem);
      if (found)
        return stem === name
          ? found
          : found.aggregate
            ? { ...found, name: found.name + name.slice(stem.length) }
            : undefined;
      const suffix = combinators.find((combinator) => stem.endsWith(combinator));
      if (!suffix) return undefined;
      stem = stem.slice(0, -suffix.length);
    }
  }

  const formats = new Map(
    formatRows.map(([name = '', input, output, randomAccess, contentType]): [string, FormatInfo] => [
      name.toLowerCase(),
      {
        name,
        input: input === '1',
        output: output === '1',
        randomAccess: randomAccess === '1' || name === 'Arrow',
        contentType: contentType || 'application/octet-stream',
      },
    ]),
  );

  return {
    version: versionRows[0]?.[0] ?? '',
    settings: new Map(settingRows.map(([name = '', type = '', value = '']) => [name, { type, value }])),
    findFunction,
    findFormat: (name) => (isParcelFormat(name) ? { ...parcels, name } : formats.get(name.toLowerCase())),
  };
}
