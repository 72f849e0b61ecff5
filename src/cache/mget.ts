import type { SlotwiseError } from '../base/errors';
import { type CommandSpec, lookup } from '../commands';
import { Results } from '../operations/batch/results';
import { type CallContext, Deferred, withOptions, withoutSignal } from '../operations/context';
import type { Field } from '../protocol/encode';
import type { RawReply } from '../protocol/reader';
import { hashedPart, keyIdentity, startWithOneTag } from '../protocol/slot';
import type { Receiver, Request } from '../routing/request';
import type { Cache } from './cache';
import { cacheTime } from './clock';
import { type Read, readName } from './read';
import { copyOf } from './store';

/** The keys of an `mget` that share a hash tag. */
interface Part {
  readonly read: Read;
  /** Where they stand in the `mget`. */
  readonly indexes: number[];
}

/**
 * An `mget` through the cache. Keys that share a hash tag are one `MGET`, whose reply is served whole or not at
 * all, so their values are always of one moment. Any other key is a `GET`, and shares its entry with `get`.
 */
export class CachedMget {
  private readonly keys: string[];
  private readonly getName: string;
  private readonly results: Results;
  private readonly time = cacheTime();
  private parts: Part[] | undefined = undefined;

  constructor(
    private readonly cache: Cache,
    private readonly context: CallContext,
    private readonly fields: Field[],
  ) {
    this.keys = fields.map(keyIdentity);
    this.getName = readName('GET', [], context.settings);
    this.results = new Results(fields.length, context.settings.keyPrefix);
  }

  run(): Promise<unknown> {
    const { cache, keys, time } = this;
    const missing = this.lookUp(time);
    const misses = countKeys(missing);
    cache.hits += keys.length - misses;
    cache.misses += misses;
    const needsPoll =
      !cache.held.isFresh(time) &&
      (misses < keys.length || missing.some(({ read }) => cache.mayShareAfterPoll(read, time)));
    if (!needsPoll) return this.fetch(missing);
    return cache.held.hold(keys, time, (isPolled) => {
      const missingNow = isPolled ? this.lookUp(cacheTime()) : this.divide();
      cache.misses += Math.max(0, countKeys(missingNow) - misses);
      return this.fetch(missingNow);
    });
  }

  /** Takes what is stored, and gives the parts that are not. */
  private lookUp(time: number): Part[] {
    if (!this.context.router.topology.hasOneSlot && this.takeUntagged(time)) return [];
    return this.divide().filter((part) => {
      const stored = this.cache.store.find(part.read, time);
      if (stored !== undefined) this.take(part, stored);
      return stored === undefined;
    });
  }

  /** The usual hit, for which the keys need not be grouped. Returns whether it had them all. */
  private takeUntagged(time: number): boolean {
    return this.keys.every((key, index) => {
      const stored = key.includes('{') ? undefined : this.cache.store.get(key, this.getName, time);
      if (stored !== undefined) this.results.values[index] = copyOf(stored);
      return stored !== undefined;
    });
  }

  private take({ read, indexes }: Part, reply: RawReply): void {
    indexes.forEach((index, i) => {
      this.results.values[index] = copyOf(
        read.keys.length === 1 ? reply : ((reply as RawReply[])[i] as RawReply),
      );
    });
  }

  private divide(): Part[] {
    this.parts ??= this.indexesByTag().map((indexes) => this.partOf(indexes));
    return this.parts;
  }

  private indexesByTag(): number[][] {
    const { fields } = this;
    if (this.context.router.topology.hasOneSlot || startWithOneTag(fields, 1))
      return [fields.map((_, index) => index)];
    const groups = new Map<string, number[]>();
    fields.forEach((field, index) => {
      const tag = hashedPart(field);
      if (!groups.get(tag)?.push(index)) groups.set(tag, [index]);
    });
    return [...groups.values()];
  }

  private partOf(indexes: number[]): Part {
    const first = this.keys[indexes[0] as number];
    const isOneKey = indexes.every((index) => this.keys[index] === first);
    const members = isOneKey ? indexes.slice(0, 1) : indexes;
    const keys = members.map((index) => this.keys[index] as string);
    const fields = members.map((index) => this.fields[index] as Field);
    const name = isOneKey ? this.getName : readName('MGET', fields, this.context.settings);
    return {
      read: { spec: lookup(isOneKey ? 'GET' : 'MGET') as CommandSpec, fields, keys, name },
      indexes,
    };
  }

  private fetch(parts: Part[]): Promise<unknown> {
    const { cache, context, results } = this;
    if (parts.length === 0) return Promise.resolve(results.values);
    const deferred = new Deferred();
    const awaited = new Set(parts.keys());
    const settle = (at: number, reply: RawReply, error?: SlotwiseError): void => {
      if (!awaited.delete(at)) return;
      const part = parts[at] as Part;
      if (error) for (const index of part.indexes) results.fail(index, this.fields[index], error);
      else this.take(part, reply);
      if (awaited.size > 0) return;
      const failure = results.error('MGET');
      if (failure) deferred.reject(failure);
      else deferred.resolve(results.values);
    };
    const receiver: Receiver = {
      resolve: (reply, at) => settle(at, reply as RawReply),
      // To MGET, a key of another type is a missing one.
      reject: (error, at) => settle(at, null, error.code === 'WRONGTYPE' ? undefined : error),
    };
    let partContext = context;
    if (context.settings.signal) {
      // One watch on the signal serves all the parts, whose own deadlines start as they are sent.
      partContext = withoutSignal(context);
      const reject = (error: SlotwiseError): void => {
        for (const at of awaited) settle(at, null, error);
      };
      const endless = withOptions(context, { timeoutMs: Infinity });
      const watch = context.router.wait({ command: 'MGET' }, endless.settings, { resolve: () => {}, reject });
      const end = (): void => watch.resolve();
      deferred.promise.then(end, end);
    }
    const requests: Request[] = [];
    for (const at of awaited) {
      const request = cache.fetch(partContext, (parts[at] as Part).read, this.time, receiver, at);
      if (request) requests.push(request);
    }
    context.router.submitAll(requests);
    return deferred.promise;
  }
}

function countKeys(parts: Part[]): number {
  return parts.reduce((count, { indexes }) => count + indexes.length, 0);
}
