import type { CallSettings } from '../base/options';
import { type CommandFacts, expand } from '../commands';
import { call } from '../operations/call';
import { prefixed } from '../operations/prefix';
import { Deferred, type Scope } from '../operations/scope';
import { splitArguments } from '../operations/split-arguments';
import { type Field, toFields } from '../protocol/encode';
import type { RawReply } from '../protocol/replies';
import { keyIdentity } from '../protocol/slot';
import type { Receiver } from '../routing/request';
import { shapeReply } from '../routing/shapes';
import type { Cache } from './cache';
import { isCacheable } from './cacheable';
import { cacheTime } from './clock';
import { CachedMget } from './mget';
import { type Read, readName } from './read';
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
        return new CachedMget(
          cache,
          scope,
          splitArguments(facts, args, scope.settings.keyPrefix).fields,
        ).run();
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
  const key = keyIdentity(fields[0] as Field);
  const name = readName(facts.word, fields, settings);
  const shape = typed ? facts.shape : undefined;
  const time = cacheTime();
  const stored = cache.store.get(key, name, time);
  if (stored === undefined) cache.misses++;
  else {
    cache.hits++;
    if (cache.held.isFresh(time)) return Promise.resolve(present(stored, shape, settings));
  }
  return readLater(cache, scope, { facts, fields, keys: [key], name }, shape, time, stored !== undefined);
}

/** Answers from memory once the sockets have been polled, or else from the server. */
function readLater(
  cache: Cache,
  scope: Scope,
  read: Read,
  shape: CommandFacts['shape'],
  time: number,
  wasStored: boolean,
): Promise<unknown> {
  const { settings } = scope;
  const fetch = (): Promise<unknown> => {
    const deferred = new Deferred();
    const receiver: Receiver = {
      resolve: (reply) => deferred.resolve(present(reply as RawReply, shape, settings)),
      reject: deferred.reject,
    };
    const request = cache.fetch(scope, read, time, receiver, 0);
    if (request) scope.router.submit(request);
    return deferred.promise;
  };
  if (!wasStored && !cache.mayShareAfterPoll(read, time)) return fetch();
  return cache.held.hold(read.keys, time, (isPolled) => {
    const stored = isPolled ? cache.store.find(read, cacheTime()) : undefined;
    if (stored !== undefined) return present(stored, shape, settings);
    if (wasStored) cache.misses++;
    return fetch();
  });
}

function present(reply: RawReply, shape: CommandFacts['shape'], { bigints, buffers }: CallSettings): unknown {
  if (shape === undefined) return copyOf(reply);
  // Shaping makes a new object, which may share the strings.
  return shapeReply(shape, buffers ? copyOf(reply) : reply, bigints);
}
