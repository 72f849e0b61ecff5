import { invalidArgument } from '../base/errors';
import { checkViewOptions, type ViewOptions } from '../base/options';
import { callback, checkOptions, duration, limit } from '../base/validate';
import { cachedCall } from '../cache/reads';
import type { AnyReply, CommandSpec, Key } from '../commands';
import { Pipeline } from '../operations/batch/pipeline';
import { Transaction } from '../operations/batch/transaction';
import { watch } from '../operations/batch/watch';
import { call } from '../operations/call';
import { type Health, type HealthOptions, health } from '../operations/cluster-wide/health';
import {
  type KeyScanOptions,
  PageIterator,
  type ScanOptions,
  scanValue,
} from '../operations/cluster-wide/scan';
import { scanKeys } from '../operations/cluster-wide/scan-keys';
import { type CallContext, mapLoaded, withOptions } from '../operations/context';
import { callNode } from '../operations/node-call';
import { checkListener, type Unsubscribable as Subscription } from '../pubsub/subscribe';
import type { Kind } from '../pubsub/topic';
import { clientClosed } from '../routing/errors';
import { type Batch, newBatch, type ScriptFunction, scriptFunction } from './batch';
import type { Features } from './core';
import {
  type CallArgument,
  CommandMethods,
  type Decoding,
  type Issuer,
  issue,
  type Promised,
} from './methods';
import { commandTrace, isTraced, traced } from './tracing';
import { Watched, type WatchOptions } from './watched';

type Bulk<Buffers extends boolean> = Decoding<Buffers, false>['bulk'];

type Channels = Key | readonly Key[];

export type MessageListener<Buffers extends boolean = false> = (
  message: Bulk<Buffers>,
  channel: Bulk<Buffers>,
) => unknown;

export interface SubscribeOptions<Buffers extends boolean = false> {
  /** Called when delivery has resumed on these channels or patterns, after messages may have been missed. */
  onGap?: ((channels: Bulk<Buffers>[]) => unknown) | undefined;
}

export type Role = 'primary' | 'replica';

export interface ClusterNode<Buffers extends boolean = false, Bigints extends boolean = false> {
  id: string;
  host: string;
  port: number;
  role: Role;
  /** The ranges of slots that its shard serves, ends included. */
  slots: [first: number, last: number][];
  /** Runs a command on this node. A redirect is not followed: it is the error. */
  call(name: string, ...args: CallArgument[]): Promise<AnyReply<Decoding<Buffers, Bigints>>>;
}

/** The commands of a cluster, with one set of call options. */
export class View<Buffers extends boolean = false, Bigints extends boolean = false>
  extends CommandMethods<Promised<Buffers, Bigints>>
  implements Issuer
{
  readonly #context: CallContext;
  readonly #features: Features;

  /** @internal */
  constructor(context: CallContext, features: Features) {
    super();
    this.#context = context;
    this.#features = features;
  }

  /** Runs any command, a module's too, and gives the raw reply. */
  call(name: string, ...args: CallArgument[]): Promise<AnyReply<Decoding<Buffers, Bigints>>> {
    try {
      return this.#call(this.#context.state.catalog.spec(name), args) as Promise<never>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** A view with other call options, over the same connections. */
  with<NewBuffers extends boolean = Buffers, NewBigints extends boolean = Bigints>(
    options: ViewOptions<NewBuffers, NewBigints>,
  ): View<NewBuffers, NewBigints> {
    return new View(withOptions(this.#context, checkViewOptions(options)), this.#features);
  }

  /** Commands for any slots and nodes, sent together. It is not atomic. */
  pipeline(...none: []): Batch<Buffers, Bigints> {
    return newBatch(this.#context, new Pipeline(this.#context), none);
  }

  /** A transaction: commands on one slot, which run once and in isolation, or not at all. */
  multi(...none: []): Batch<Buffers, Bigints> {
    return newBatch(this.#context, new Transaction(this.#context), none);
  }

  /** Runs `body`, which reads with `tx` and commits with `tx.multi()`, again whenever a key changed in between. */
  async watch<T>(
    keys: Key | readonly Key[],
    body: (tx: Watched<Buffers, Bigints>) => T,
    options?: WatchOptions,
  ): Promise<Awaited<T>> {
    if (typeof body !== 'function')
      throw invalidArgument('watch() takes the keys, and a function that uses them.', 'WATCH');
    const { attempts = Infinity } = checkOptions<WatchOptions>(options, { attempts: limit });
    this.#context.router.shutdown.guard('WATCH');
    return await traced({ command: 'watch' }, () =>
      watch(this.#context, keys, attempts, (context, attempt) => body(new Watched(context, attempt))),
    );
  }

  /** A function that runs this Lua, which is sent to each node that lacks it. */
  defineScript<Reply = AnyReply<Decoding<Buffers, Bigints>>>(lua: string): ScriptFunction<Reply> {
    return scriptFunction(this.#context, lua);
  }

  /** Every key of the cluster. It may repeat a key, but misses none that exists throughout. */
  scanKeys(options?: KeyScanOptions): AsyncIterableIterator<Bulk<Buffers>> {
    return new PageIterator(scanKeys(this.#context, options)) as AsyncIterableIterator<never>;
  }

  scanHash(
    key: Key,
    options?: ScanOptions,
  ): AsyncIterableIterator<[field: Bulk<Buffers>, value: Bulk<Buffers>]> {
    return new PageIterator(scanValue(this.#context, 'HSCAN', key, options)) as AsyncIterableIterator<never>;
  }

  scanSet(key: Key, options?: ScanOptions): AsyncIterableIterator<Bulk<Buffers>> {
    return new PageIterator(scanValue(this.#context, 'SSCAN', key, options)) as AsyncIterableIterator<never>;
  }

  scanSortedSet(
    key: Key,
    options?: ScanOptions,
  ): AsyncIterableIterator<[member: Bulk<Buffers>, score: Bulk<Buffers>]> {
    return new PageIterator(scanValue(this.#context, 'ZSCAN', key, options)) as AsyncIterableIterator<never>;
  }

  /** Listens on channels, through any change to the cluster. Resolves once the server has confirmed. */
  subscribe(
    channels: Channels,
    listener: MessageListener<Buffers>,
    options?: SubscribeOptions<Buffers>,
  ): Promise<Subscription> {
    return this.#subscribe('SUBSCRIBE', channels, listener, options);
  }

  /** As `subscribe`, for the channels that match glob patterns. */
  psubscribe(
    patterns: Channels,
    listener: MessageListener<Buffers>,
    options?: SubscribeOptions<Buffers>,
  ): Promise<Subscription> {
    return this.#subscribe('PSUBSCRIBE', patterns, listener, options);
  }

  /** As `subscribe`, for sharded channels in any slots, on which `spublish` sends. Redis 7 and later. */
  ssubscribe(
    channels: Channels,
    listener: MessageListener<Buffers>,
    options?: SubscribeOptions<Buffers>,
  ): Promise<Subscription> {
    return this.#subscribe('SSUBSCRIBE', channels, listener, options);
  }

  /** Resolves once the slot map is loaded. Calls need not wait for it. */
  async ready(): Promise<void> {
    this.#context.router.shutdown.guard('ready');
    await mapLoaded(this.#context, 'ready');
  }

  /** Asks every primary now. A shard that is in trouble is in the report, and is no rejection. */
  async health(options?: HealthOptions): Promise<Health> {
    const { timeoutMs } = checkOptions<HealthOptions>(options, { timeoutMs: duration });
    return await health(this.#context, timeoutMs);
  }

  /** The nodes in the slot map. A primary with no slots is not in it. */
  async nodes(role?: Role): Promise<ClusterNode<Buffers, Bigints>[]> {
    if (role !== undefined && role !== 'primary' && role !== 'replica') {
      throw invalidArgument("nodes() takes 'primary', 'replica' or nothing.");
    }
    await this.ready();
    const context = this.#context;
    const { shards, ids } = context.router.topology;
    const nodes = [...shards.values()].flatMap(({ primary, replicas, slots }) =>
      [primary, ...replicas].map(
        (node): ClusterNode<Buffers, Bigints> => ({
          id: ids.get(node) ?? '',
          host: node.address.host,
          port: node.address.port,
          role: node === primary ? 'primary' : 'replica',
          slots: structuredClone(slots),
          call: async (name, ...args) =>
            callNode(context, node.address, context.state.catalog.spec(name), args) as Promise<never>,
        }),
      ),
    );
    return nodes.filter((node) => role === undefined || node.role === role);
  }

  /** @internal */
  [issue](spec: CommandSpec, args: unknown[]): Promise<unknown> {
    return this.#call(spec, args);
  }

  #call(spec: CommandSpec, args: unknown[]): Promise<unknown> {
    const context = this.#context;
    if (context.router.shutdown.begun) return Promise.reject(clientClosed(spec.name));
    if (isTraced()) return traced(commandTrace(context, spec, args), () => this.#run(spec, args));
    return this.#run(spec, args);
  }

  #run(spec: CommandSpec, args: unknown[]): Promise<unknown> {
    const context = this.#context;
    return context.settings.cache
      ? cachedCall(this.#features.cache, context, spec, args)
      : call(context, spec, args);
  }

  async #subscribe(
    kind: Kind,
    channels: unknown,
    onMessage: MessageListener<Buffers>,
    options: unknown,
  ): Promise<Subscription> {
    checkListener(kind, onMessage);
    const { onGap } = checkOptions<SubscribeOptions<Buffers>>(options, { onGap: callback() });
    const context = this.#context;
    return await this.#features.subscriptions.subscribe(context, kind, channels, {
      onMessage,
      onGap,
      buffers: context.settings.buffers,
    });
  }
}
