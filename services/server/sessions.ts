/** What a server remembers of a client between statements: SET, USE and the name of its temporary tables' database. */
import { randomBytes } from 'node:crypto';
import { QueryError } from '#common';
import { settingText } from '#planner';
import { fromByteString, type Setting } from '#sql';

export interface SessionRequest {
  readonly id: string;
  /** How long the session may sit idle. A private session lasts until it is closed, but its transaction does not. */
  readonly timeoutSeconds: number;
  /** The current database of a session that this statement starts. */
  readonly database?: string;
  /** Fails the statement, where it would have started the session. */
  readonly mustExist?: boolean;
  /** Ends the session after the statement. */
  readonly closes?: boolean;
  /** It belongs to one connection, so no other server can be asked for it. */
  readonly isPrivate?: boolean;
}

const sessionsMax = 100_000;
const stateBytesMax = 1 << 20;
const randomName = () => randomBytes(8).toString('hex');
const processName = randomName();

export class Session {
  readonly temporaryDatabase = `_temporary_${processName}_${randomName()}`;
  database: string;
  #settings: readonly Setting[] = [];
  #parameters: ReadonlyMap<string, string> = new Map();

  constructor(database: string) {
    this.database = database;
  }

  get settings(): readonly Setting[] {
    return this.#settings;
  }

  get parameters(): ReadonlyMap<string, string> {
    return this.#parameters;
  }

  /** Replaces the settings and adds to the parameters, or changes nothing. */
  keep(settings: readonly Setting[], parameters: readonly (readonly [string, string])[]): void {
    const merged = new Map([...this.#parameters, ...parameters]);
    const texts = [
      ...settings.map((setting) => setting.name + settingText(setting)),
      ...merged.keys(),
      ...merged.values(),
    ];
    if (texts.reduce((bytes, text) => bytes + text.length, 0) > stateBytesMax)
      throw new QueryError('BAD_ARGUMENTS', 'A session holds at most 1 MiB of settings and query parameters');
    this.#settings = settings;
    this.#parameters = merged;
  }
}

interface Entry {
  readonly session: Session;
  statements: number;
  timer?: NodeJS.Timeout;
}

export class Sessions {
  readonly #entries = new Map<string, Entry>();
  readonly #onEnd: (session: Session) => void;

  /** `onEnd` is called once a session is closed or has expired, and its last statement is over. */
  constructor(onEnd: (session: Session) => void) {
    this.#onEnd = onEnd;
  }

  get all(): Session[] {
    return [...this.#entries.values()].map(({ session }) => session);
  }

  find(id: string): Session | undefined {
    return this.#entries.get(id)?.session;
  }

  /** The session does not expire before `leave`. */
  enter(request: SessionRequest): { session: Session; leave(): void } {
    const { id, timeoutSeconds, isPrivate } = request;
    const entry = this.#entries.get(id) ?? this.#start(request);
    clearTimeout(entry.timer);
    entry.statements++;
    const leave = () => {
      if (--entry.statements > 0) return;
      if (this.#entries.get(id) !== entry) this.#onEnd(entry.session);
      else if (!isPrivate) entry.timer = setTimeout(() => this.close(id), timeoutSeconds * 1000).unref();
    };
    return { session: entry.session, leave };
  }

  close(id: string): void {
    const entry = this.#entries.get(id);
    if (!entry) return;
    this.#entries.delete(id);
    clearTimeout(entry.timer);
    if (entry.statements === 0) this.#onEnd(entry.session);
  }

  #start({ id, database = 'default', mustExist }: SessionRequest): Entry {
    if (mustExist) throw new QueryError('SESSION_NOT_FOUND', `Session ${fromByteString(id)} not found`);
    if (this.#entries.size >= sessionsMax)
      throw new QueryError('TOO_MANY_SIMULTANEOUS_QUERIES', `A server holds at most ${sessionsMax} sessions`);
    const entry = { session: new Session(database), statements: 0 };
    this.#entries.set(id, entry);
    return entry;
  }
}
