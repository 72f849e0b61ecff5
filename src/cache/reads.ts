import { now } from '../base/deadlines';
import type { SlotwiseError } from '../base/errors';
import type { CallSettings } from '../base/options';
import { type CommandFacts, expand, lookup } from '../commands';
import { call } from '../operations/call';
import { prefixed } from '../operations/prefix';
import { Results } from '../operations/results';
import { Deferred, type Scope, withOptions, withoutSignal } from '../operations/scope';
import { splitArguments } from '../operations/split-arguments';
import { type Field, toFields } from '../protocol/encode';
import type { RawReply } from '../protocol/replies';
import { keyIdentity } from '../protocol/slot';
import { NO_SLOT, type Receiver, type Request } from '../routing/request';
import { shapeReply } from '../routing/shapes';
import type { Cache } from './cache';
import { isCacheable } from './cacheable';
import { copyOf } from './store';

/** A larger one would push out what is worth keeping, at many times the cost of the plain read. */
const LARGEST_MGET = 10_000;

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
      if (facts.name === 'MGET' && countKeys(args) <= LARGEST_MGET)
        return readMany(cache, scope, facts, args);
      if (isCacheable(facts, args)) return readOne(cache, scope, facts, args, typed);
    }
  } catch (error) {
    return Promise.reject(error);
  }
  return call(scope, facts, args, typed);
}

function countKeys(args: unknown[]): number {
  return Array.isArray(args[0]) ? args[0].length : args.length;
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
  const read = readName(lookup('GET') as CommandFacts, [], settings);
  const results = new Results(keys.length, settings.keyPrefix);
  const time = now();
  const missing = new Set<number>();
  for (const [index, key] of keys.entries()) {
    const stored = cache.store.get(keyIdentity(key), read, time);
    if (stored === undefined) missing.add(index);
    else results.values[index] = copyOf(stored);
  }
  cache.hits += keys.length - missing.size;
  return missing.size === 0
    ? hit(results.values, time)
    : fetchMany(cache, scope, keys, read, missing, results);
}

function fetchMany(
  cache: Cache,
  scope: Scope,
  keys: Field[],
  read: string,
  missing: Set<number>,
  results: Results,
): Promise<unknown> {
  const get = lookup('GET') as CommandFacts;
  const deferred = new Deferred();
  const store = (index: number, reply: RawReply, error?: SlotwiseError): void => {
    if (!missing.delete(index)) return;
    if (error) results.fail(index, keys[index], error);
    else results.values[index] = copyOf(reply);
    if (missing.size > 0) return;
    const failure = results.error('MGET');
    if (failure) deferred.reject(failure);
    else deferred.resolve(results.values);
  };
  const receiver: Receiver = {
    resolve: (reply, index) => store(index, reply as RawReply),
    // To MGET, a key of another type is a missing one.
    reject: (error, index) => store(index, null, error.code === 'WRONGTYPE' ? undefined : error),
  };
  let keyScope = scope;
  if (scope.settings.signal) {
    // One watch on the signal serves all the keys, whose own deadlines start as they are sent.
    keyScope = withoutSignal(scope);
    const reject = (error: SlotwiseError): void => {
      for (const index of missing) store(index, null, error);
    };
    const endless = withOptions(scope, { timeoutMs: Infinity });
    const watch = cache.limited(endless, get, NO_SLOT, { resolve: () => {}, reject }, 0);
    const end = (): void => watch?.resolve(null, 0);
    deferred.promise.then(end, end);
  }
  const requests: Request[] = [];
  for (const index of missing) {
    const request = cache.fetch(keyScope, get, [keys[index] as Field], read, receiver, index);
    if (request) requests.push(request);
  }
  scope.router.submitAll(requests);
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
