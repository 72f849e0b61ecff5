import { type SessionData, Store } from 'express-session';
import { invalidArgument } from '../base/errors';
import { type Checks, checkOptions, expecting, flag, isObject, text, wholeNumber } from '../base/validate';
import type { View } from '../index';
import { isClient, KeyFamily } from './key-family';

export interface Serializer {
  parse(text: string): SessionData | Promise<SessionData>;
  stringify(session: SessionData): string;
}

export interface RedisStoreOptions {
  /** A `Cluster` or a view. The store never closes it. */
  client: View<boolean, boolean>;
  /** What each key begins with. Default `'sess:'`. */
  prefix?: string | undefined;
  /** Seconds to keep a session whose cookie has no expiry; a day by default. A function decides for every session. */
  ttl?: number | ((session: SessionData) => number) | undefined;
  /** Keeps sessions until they are destroyed. */
  disableTTL?: boolean | undefined;
  /** Does not extend the life of a session that is used but not changed. */
  disableTouch?: boolean | undefined;
  /** Default `JSON`. */
  serializer?: Serializer | undefined;
  /** How many keys `all`, `ids`, `length` and `clear` take at a time. Default 1,000. */
  scanCount?: number | undefined;
}

type Callback<T> = (error: unknown, result?: T) => unknown;
type ListedSession = SessionData & { id: string };

const ONE_DAY = 86_400;
const CLIENT = "a Cluster from 'slotwise', or a view of one";

const CHECKS: Checks<RedisStoreOptions> = {
  client: expecting(CLIENT, isClient),
  prefix: text,
  ttl: expecting(
    'a number of seconds or a function',
    (ttl) => typeof ttl === 'function' || Number(ttl) >= 0,
    true,
  ),
  disableTTL: flag,
  disableTouch: flag,
  serializer: expecting(
    'an object with parse and stringify',
    (value) => isObject(value) && typeof value.parse === 'function' && typeof value.stringify === 'function',
  ),
  scanCount: wholeNumber,
};

/**
 * A store for express-session, with the options, keys and lifetimes of connect-redis 9.
 * Each method calls back if it is given a callback, and otherwise settles its promise with the result.
 */
export class RedisStore extends Store {
  readonly client: View<false, boolean>;
  readonly prefix: string;
  readonly serializer: Serializer;
  readonly ttl: number | ((session: SessionData) => number);
  readonly disableTTL: boolean;
  readonly disableTouch: boolean;
  readonly #sessions: KeyFamily;

  constructor(options: RedisStoreOptions) {
    super();
    const given = checkOptions(options, CHECKS);
    if (!given.client) throw invalidArgument(`RedisStore needs the option client: ${CLIENT}.`);
    // A stale read would undo a login or a logout.
    this.client = given.client.with({ buffers: false, readFrom: 'primary', cache: false });
    this.prefix = given.prefix ?? 'sess:';
    this.serializer = given.serializer ?? JSON;
    this.ttl = given.ttl || ONE_DAY;
    this.disableTTL = given.disableTTL ?? false;
    this.disableTouch = given.disableTouch ?? false;
    this.#sessions = new KeyFamily(this.client, this.prefix, given.scanCount);
  }

  get(id: string, callback?: Callback<SessionData | null>): Promise<SessionData | null> {
    return answer(callback, async () => {
      const stored = await this.client.get(this.prefix + id);
      return stored ? this.serializer.parse(stored) : null;
    });
  }

  set(id: string, session: SessionData, callback?: Callback<void>): Promise<void> {
    return answer(callback, async () => {
      const key = this.prefix + id;
      const seconds = this.#secondsLeft(session);
      if (!(seconds > 0)) await this.client.del(key);
      else if (this.disableTTL) await this.client.set(key, this.serializer.stringify(session));
      else await this.client.set(key, this.serializer.stringify(session), 'EX', seconds);
    });
  }

  override touch(id: string, session: SessionData, callback?: Callback<void>): Promise<void> {
    return answer(callback, async () => {
      if (this.disableTouch || this.disableTTL) return;
      await this.client.expire(this.prefix + id, this.#secondsLeft(session));
    });
  }

  destroy(id: string, callback?: Callback<void>): Promise<void> {
    return answer(callback, async () => {
      await this.client.del(this.prefix + id);
    });
  }

  override all(callback?: Callback<ListedSession[]>): Promise<ListedSession[]> {
    return answer(callback, async () => {
      const sessions: ListedSession[] = [];
      for await (const [id, stored] of this.#sessions.entries())
        if (stored) sessions.push(Object.assign(await this.serializer.parse(stored), { id }));
      return sessions;
    });
  }

  ids(callback?: Callback<string[]>): Promise<string[]> {
    return answer(callback, async () => {
      const ids: string[] = [];
      for await (const id of this.#sessions.names()) ids.push(id);
      return ids;
    });
  }

  override length(callback?: Callback<number>): Promise<number> {
    return answer(callback, async () => (await this.ids()).length);
  }

  override clear(callback?: Callback<void>): Promise<void> {
    return answer(callback, async () => {
      if (this.prefix === '')
        throw invalidArgument('With an empty prefix, clear() cannot tell sessions from other keys.');
      await this.#sessions.clear();
    });
  }

  #secondsLeft(session: SessionData): number {
    if (typeof this.ttl === 'function') return Math.ceil(this.ttl(session));
    // A session that has been through the serializer holds its expiry as text.
    const expires = session.cookie?.expires;
    return Math.ceil(expires ? (new Date(expires).getTime() - Date.now()) / 1000 : this.ttl);
  }
}

/** With a callback, the promise only says that it has been called. */
function answer<T>(callback: Callback<T> | undefined, work: () => Promise<T>): Promise<T> {
  return callback ? (work().then((result) => callback(null, result), callback) as Promise<T>) : work();
}
