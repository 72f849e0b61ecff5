import { now } from '../base/deadlines';
import type { SlotwiseError } from '../base/errors';
import type { CallSettings } from '../base/options';
import { type CommandFacts, expand, lookup } from '../commands';
import { call } from '../operations/call';
import { prefixed } from '../operations/prefix';
import { Results } from '../operations/results';
import { Deferred, type Scope } from '../operations/scope';
import { splitArguments } from '../operations/split-arguments';
import { type Field, toFields } from '../protocol/encode';
import type { RawReply } from '../protocol/replies';
import { keyIdentity } from '../protocol/slot';
import type { Receiver, Request } from '../routing/request';
import { shapeReply } from '../routing/shapes';
import type { Cache } from './cache';
import { isCacheable } from './cacheable';
import { copyOf } from './store';

/** Runs a command through the cache if it is one that can be, and otherwise as usual. */
export function cachedCall(
  cache: Cache,
  scope: Scope,
  facts: CommandFacts,
  args: unknown[],
  typed: boolean,
): Promise<unknown> {
  try {
    if (!scope.settings.signal?.aborted) {
      if (facts.name === 'MGET') return readMany(cache, scope, facts, args);
      if (isCacheable(facts, args)) return readOne(cache, scope, facts, args, typed);
    }
  } catch (error) {
    return Promise.reject(error);
  }
  return call(scope, facts, args, typed);
}

function readOne(
  cache: Cache,
  scope: Scope,
  facts: CommandFacts,
  args: unknown[],
  typed: boolean,
): Promise<unknown> {
  const { settings } = scope;
  const fields = toFields(facts.name, expand(facts, args));
  if (settings.keyPrefix !== '') fields[0] = prefixed(settings.keyPrefix, fields[0] as Field);
  const read = readName(facts, fields, settings);
  const shape = typed ? facts.shape : undefined;
  const time = now();
  const stored = cache.store.get(keyIdentity(fields[0] as Field), read, time);
  if (stored !== undefined) {
    cache.hits++;
    return hit(present(stored, shape, settings), time);
  }
  const deferred = new Deferred();
  const receiver: Receiver = {
    resolve: (reply) => deferred.resolve(present(reply as RawReply, shape, settings)),
    reject: deferred.reject,
  };
  const request = cache.fetch(scope, facts, fields, read, receiver, 0);
  if (request) scope.router.submit(request);
  return deferred.promise;
}

/** Each key is a `GET` of its own, so that `get` and `mget` share what is stored. */
function readMany(cache: Cache, scope: Scope, facts: CommandFacts, args: unknown[]): Promise<unknown> {
  const { settings } = scope;
  const { fields: keys } = splitArguments(facts, args, settings.keyPrefix);
  const get = lookup('GET') as CommandFacts;
  const read = readName(get, [], settings);
  const results = new Results(keys.length, settings.keyPrefix);
  const deferred = new Deferred();
  let unanswered = 1;
  const count = (): void => {
    if (--unanswered > 0) return;
    const error = results.error(facts.name);
    if (error) deferred.reject(error);
    else deferred.resolve(results.values);
  };
  const receiver: Receiver = {
    resolve: (reply, index) => {
      results.values[index] = copyOf(reply as RawReply);
      count();
    },
    reject: (error: SlotwiseError, index) => {
      // To MGET, a key of another type is a missing one.
      if (error.code === 'WRONGTYPE') results.values[index] = null;
      else results.fail(index, keys[index], error);
      count();
    },
  };
  const time = now();
  const requests: Request[] = [];
  let hits = 0;
  for (const [index, key] of keys.entries()) {
    const stored = cache.store.get(keyIdentity(key), read, time);
    if (stored === undefined) {
      unanswered++;
      const request = cache.fetch(scope, get, [key], read, receiver, index);
      if (request) requests.push(request);
    } else {
      hits++;
      results.values[index] = copyOf(stored);
    }
  }
  cache.hits += hits;
  if (hits === keys.length) return hit(results.values, time);
  scope.router.submitAll(requests);
  count();
  return deferred.promise;
}

/** What tells one read of a key from another. */
function readName(
  { word }: CommandFacts,
  fields: readonly Field[],
  { buffers, bigints }: CallSettings,
): string {
  let name = buffers || bigints ? `${word} ${buffers} ${bigints}` : word;
  for (let i = 1; i < fields.length; i++) {
    const identity = keyIdentity(fields[i] as Field);
    name += `:${identity.length}:${identity}`;
  }
  return name;
}

function present(reply: RawReply, shape: CommandFacts['shape'], { bigints, buffers }: CallSettings): unknown {
  if (shape === undefined) return copyOf(reply);
  // Shaping makes a new object, which may share the strings.
  return shapeReply(shape, buffers ? copyOf(reply) : reply, bigints);
}

const LONGEST_TURN_MS = 5;
let turnBeganAt = 0;

/** A loop that awaits only hits would never let the event loop read an invalidation, so now and then one waits for it. */
function hit(value: unknown, time: number): Promise<unknown> {
  if (turnBeganAt === 0) {
    turnBeganAt = time;
    setImmediate(() => {
      turnBeganAt = 0;
    });
  }
  if (time - turnBeganAt <= LONGEST_TURN_MS) return Promise.resolve(value);
  return new Promise((resolve) => setImmediate(resolve, value));
}
