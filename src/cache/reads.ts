import type { CallSettings } from '../base/options';
import { type CommandSpec, expand } from '../commands';
import { transformReply } from '../commands/replies';
import { splitArguments } from '../operations/batch/multi-key-arguments';
import { call } from '../operations/call';
import { type CallContext, Deferred } from '../operations/context';
import { prefixed } from '../operations/prefix';
import { type Field, toFields } from '../protocol/encode';
import type { RawReply } from '../protocol/reader';
import { keyIdentity } from '../protocol/slot';
import type { Receiver } from '../routing/request';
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
  context: CallContext,
  spec: CommandSpec,
  args: unknown[],
): Promise<unknown> {
  try {
    if (!context.settings.signal?.aborted) {
      if (spec.name === 'MGET' && countKeys(args) <= LARGEST_MGET)
        return new CachedMget(
          cache,
          context,
          splitArguments(spec, args, context.settings.keyPrefix).fields,
        ).run();
      if (isCacheable(spec, args)) return readOne(cache, context, spec, args);
    }
  } catch (error) {
    return Promise.reject(error);
  }
  return call(context, spec, args);
}

function countKeys(args: unknown[]): number {
  return Array.isArray(args[0]) ? args[0].length : args.length;
}

function readOne(cache: Cache, context: CallContext, spec: CommandSpec, args: unknown[]): Promise<unknown> {
  const { settings } = context;
  const fields = toFields(spec.name, expand(spec, args));
  if (settings.keyPrefix !== '') fields[0] = prefixed(settings.keyPrefix, fields[0] as Field);
  const key = keyIdentity(fields[0] as Field);
  const name = readName(spec.word, fields, settings);
  const { shape } = spec;
  const time = cacheTime();
  const stored = cache.store.get(key, name, time);
  if (stored === undefined) cache.misses++;
  else {
    cache.hits++;
    if (cache.held.isFresh(time)) return Promise.resolve(present(stored, shape, settings));
  }
  return readLater(cache, context, { spec, fields, keys: [key], name }, shape, time, stored !== undefined);
}

/** Answers from memory once the sockets have been polled, or else from the server. */
function readLater(
  cache: Cache,
  context: CallContext,
  read: Read,
  shape: CommandSpec['shape'],
  time: number,
  wasStored: boolean,
): Promise<unknown> {
  const { settings } = context;
  const fetch = (): Promise<unknown> => {
    const deferred = new Deferred();
    const receiver: Receiver = {
      resolve: (reply) => deferred.resolve(present(reply as RawReply, shape, settings)),
      reject: deferred.reject,
    };
    const request = cache.fetch(context, read, time, receiver, 0);
    if (request) context.router.submit(request);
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

function present(reply: RawReply, shape: CommandSpec['shape'], { bigints, buffers }: CallSettings): unknown {
  if (shape === undefined) return copyOf(reply);
  // Transforming makes a new object, which may share the strings.
  return transformReply(shape, buffers ? copyOf(reply) : reply, bigints);
}
