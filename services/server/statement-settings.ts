/** The settings of one statement: the session's, then the request's, then its own. */
import { LRUCache } from 'lru-cache';
import { memoize, QueryError } from '#common';
import type { Vocabulary } from '#kernel';
import { changesNothing, findSetting, isOn, kernelSettings, ownSettings, resultSettings, settingText } from '#planner';
import { fromByteString, integerLiteral, type Query, type Setting, type Statement } from '#sql';

/** The profiles of a ClickHouse that has just been installed. */
const profiles = new Map<string, readonly Setting[]>([
  ['default', []],
  ['readonly', [{ name: 'readonly', value: integerLiteral(1) }]],
]);

function expandProfile(setting: Setting): readonly Setting[] {
  if (setting.name !== 'profile') return [setting];
  const name = settingText(setting);
  const profile = profiles.get(name);
  if (profile) return profile;
  throw new QueryError('THERE_IS_NO_PROFILE', `There is no settings profile \`${fromByteString(name)}\``);
}

export function readOnlyLevel(settings: readonly Setting[]): number {
  return isOn(settings, 'readonly', false) ? Number(findSetting(settings, 'readonly')) || 1 : 0;
}

/** The guards cannot be lifted, and `readonly = 1` lets no setting change. */
export function isLocked(name: string, settings: readonly Setting[]): boolean {
  const level = readOnlyLevel(settings);
  return level === 1 || (name === 'readonly' && level > 0) || (name === 'allow_ddl' && !isOn(settings, name, true));
}

const isUnset = (setting: Setting) =>
  setting.value === undefined || (ownSettings.has(setting.name) && settingText(setting) === '');

/** `settings` with the changes made, so that each name is there once and none is DEFAULT. */
export function changed(
  settings: readonly Setting[],
  given: readonly Setting[],
  vocabulary: Vocabulary,
): readonly Setting[] {
  if (given.length === 0) return settings;
  const changes = given.flatMap(expandProfile);
  for (const change of changes) {
    if (isLocked(change.name, settings) && !changesNothing(change, settings, vocabulary))
      throw new QueryError('READONLY', `Cannot modify '${fromByteString(change.name)}' setting in readonly mode`);
  }
  kernelSettings(changes, vocabulary);
  const latest = new Map([...settings, ...changes].map((setting) => [setting.name, setting]));
  return [...latest.values()].filter((setting) => !isUnset(setting));
}

const readOnlyDoor: Setting = { name: 'readonly', value: integerLiteral(2) };
const inheritedBytesMax = 1 << 20;

/** The settings that statements start from. Equal ones are one list, so all that follows from it is worked out once. */
export class InheritedSettings {
  readonly #vocabulary: Vocabulary;
  readonly #known = new LRUCache<string, readonly Setting[]>({
    maxSize: inheritedBytesMax,
    sizeCalculation: (_, key) => 1024 + key.length,
  });

  constructor(vocabulary: Vocabulary) {
    this.#vocabulary = vocabulary;
  }

  of(ofSession: readonly Setting[], ofRequest: readonly Setting[], isReadOnly: boolean): readonly Setting[] {
    return memoize(this.#known, JSON.stringify([ofSession, ofRequest, isReadOnly]), () => {
      const settings = changed(ofSession, ofRequest, this.#vocabulary);
      return isReadOnly && readOnlyLevel(settings) === 0
        ? changed(settings, [readOnlyDoor], this.#vocabulary)
        : settings;
    });
  }
}

/** The user's own query, in a statement that runs one. */
function queryOf(statement: Statement): Query | undefined {
  switch (statement.kind) {
    case 'query':
    case 'explain':
      return statement.query;
    case 'insert':
      return statement.source.kind === 'query' ? statement.source.query : undefined;
    case 'createTable':
      return statement.as?.kind === 'select' || statement.as?.kind === 'setOperation' ? statement.as : undefined;
    default:
      return undefined;
  }
}

export interface StatementSettings {
  readonly settings: readonly Setting[];
  readonly kernelSettings: readonly Setting[];
}

const derived = new WeakMap<readonly Setting[], StatementSettings>();

/** A client sends the same settings with query after query, and most queries have none of their own. */
export function settingsOf(
  statement: Statement,
  inherited: readonly Setting[],
  vocabulary: Vocabulary,
): StatementSettings {
  const derive = () => deriveSettings(statement, inherited, vocabulary);
  const isBare =
    statement.kind === 'query' && !statement.settings && statement.query.kind === 'select' && !statement.query.settings;
  return isBare ? memoize(derived, inherited, derive) : derive();
}

function deriveSettings(
  statement: Statement,
  inherited: readonly Setting[],
  vocabulary: Vocabulary,
): StatementSettings {
  const outer = changed(inherited, statement.settings ?? [], vocabulary);
  const query = queryOf(statement);
  const last = query?.kind === 'setOperation' ? query.rest.at(-1)?.query : query;
  // The SETTINGS that close a query apply to the whole statement. The kernel finds them in the query.
  const closing = (last?.kind === 'select' && last.settings) || [];
  const settings = changed(outer, closing, vocabulary);
  const reaches = (setting: Setting) =>
    (query !== undefined || !resultSettings.test(setting.name)) &&
    !closing.some(({ name, value }) => name === setting.name && value === undefined) &&
    // It is the server's zone anyway, and shortcuts decline under any other.
    !(setting.name === 'session_timezone' && settingText(setting) === 'UTC');
  const movesRows = query === undefined && /^(insert|alter|create|modify|optimize)/.test(statement.kind);
  return {
    settings: movesRows ? settings.filter(({ name }) => !resultSettings.test(name)) : settings,
    kernelSettings: kernelSettings(outer.filter(reaches), vocabulary),
  };
}

/** Applies `create_if_not_exists`. */
export function skippingTaken(statement: Statement, settings: readonly Setting[]): Statement {
  if (!statement.kind.startsWith('create') || !isOn(settings, 'create_if_not_exists', false)) return statement;
  if ('ifTaken' in statement) return statement.ifTaken === 'fail' ? { ...statement, ifTaken: 'skip' } : statement;
  return 'ifNotExists' in statement ? { ...statement, ifNotExists: true } : statement;
}
