import { callback, checkOptions, limit } from '../base/checks';
import { invalidArgument } from '../base/errors';
import { checkViewOptions, type ViewOptions } from '../base/options';
import { cachedCall } from '../cache/reads';
import type { AnyReply, CommandFacts, Key } from '../commands';
import { call } from '../operations/call';
import { callNode, mapLoaded } from '../operations/node-call';
import { type KeyScanOptions, PageIterator, type ScanOptions, scanValue } from '../operations/scan';
import { scanKeys } from '../operations/scan-keys';
import { type Scope, withOptions } from '../operations/scope';
import { Splitter } from '../operations/splitter';
import { Transaction } from '../operations/transaction';
import { watch } from '../operations/watch';
import { checkListener, type Unsubscribable as Subscription } from '../pubsub/subscribe';
import type { Kind } from '../pubsub/topic';
import { clientClosed } from '../routing/failures';
import { type Batch, newBatch } from './batch';
import type { Features } from './features';
import {
  type CallArgument,
  CommandMethods,
  type Decoding,
  type Issuer,
  issue,
  type Promised,
} from './methods';
import { type ScriptFunction, scriptFunction } from './script-function';
import { commandContext, isTraced, traced } from './tracing';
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
  readonly #scope: Scope;
  readonly #features: Features;

  constructor(scope: Scope, features: Features) {
    super();
    this.#scope = scope;
    this.#features = features;
  }

  /** Runs any command, a module's too, and gives the raw reply. */
  call(name: string, ...args: CallArgument[]): Promise<AnyReply<Decoding<Buffers, Bigints>>> {
    try {
      return this.#call(this.#scope.state.catalog.facts(name), args, false) as Promise<never>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** A view with other call options, over the same connections. */
  with<NewBuffers extends boolean = Buffers, NewBigints extends boolean = Bigints>(
    options: ViewOptions<NewBuffers, NewBigints>,
  ): View<NewBuffers, NewBigints> {
    return new View(withOptions(this.#scope, checkViewOptions(options)), this.#features);
  }

  /** Commands for any slots and nodes, sent together. It is not atomic. */
  pipeline(...none: []): Batch<Buffers, Bigints> {
    return newBatch(this.#scope, new Splitter(this.#scope), none);
  }

  /** A transaction: commands on one slot, which run once and in isolation, or not at all. */
  multi(...none: []): Batch<Buffers, Bigints> {
    return newBatch(this.#scope, new Transaction(this.#scope), none);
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
    this.#scope.router.shutdown.guard('WATCH');
    return await traced({ command: 'watch' }, () =>
      watch(this.#scope, keys, attempts, (scope, attempt) => body(new Watched(scope, attempt))),
    );
  }

  /** A function that runs this Lua, which is sent to each node that lacks it. */
  defineScript<Reply = AnyReply<Decoding<Buffers, Bigints>>>(lua: string): ScriptFunction<Reply> {
    return scriptFunction(this.#scope, lua);
  }

  /** Every key of the cluster. It may repeat a key, but misses none that exists throughout. */
  scanKeys(options?: KeyScanOptions): AsyncIterableIterator<Bulk<Buffers>> {
    return new PageIterator(scanKeys(this.#scope, options)) as AsyncIterableIterator<never>;
  }

  scanHash(
    key: Key,
    options?: ScanOptions,
  ): AsyncIterableIterator<[field: Bulk<Buffers>, value: Bulk<Buffers>]> {
    return new PageIterator(scanValue(this.#scope, 'HSCAN', key, options)) as AsyncIterableIterator<never>;
  }

  scanSet(key: Key, options?: ScanOptions): AsyncIterableIterator<Bulk<Buffers>> {
    return new PageIterator(scanValue(this.#scope, 'SSCAN', key, options)) as AsyncIterableIterator<never>;
  }

  scanSortedSet(
    key: Key,
    options?: ScanOptions,
  ): AsyncIterableIterator<[member: Bulk<Buffers>, score: Bulk<Buffers>]> {
    return new PageIterator(scanValue(this.#scope, 'ZSCAN', key, options)) as AsyncIterableIterator<never>;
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
    this.#scope.router.shutdown.guard('ready');
    await mapLoaded(this.#scope, 'ready');
  }

  /** The nodes in the slot map. A primary with no slots is not in it. */
  async nodes(role?: Role): Promise<ClusterNode<Buffers, Bigints>[]> {
    if (role !== undefined && role !== 'primary' && role !== 'replica') {
      throw invalidArgument("nodes() takes 'primary', 'replica' or nothing.");
    }
    await this.ready();
    const scope = this.#scope;
    const { shards, ids } = scope.router.topology;
    const nodes = [...shards.values()].flatMap(({ primary, replicas, slots }) =>
      [primary, ...replicas].map(
        (node): ClusterNode<Buffers, Bigints> => ({
          id: ids.get(node) ?? '',
          host: node.address.host,
          port: node.address.port,
          role: node === primary ? 'primary' : 'replica',
          slots: structuredClone(slots),
          call: (name, ...args) => callNode(scope, node.address, name, args) as Promise<never>,
        }),
      ),
    );
    return nodes.filter((node) => role === undefined || node.role === role);
  }

  [issue](facts: CommandFacts, args: unknown[]): Promise<unknown> {
    return this.#call(facts, args, true);
  }

  #call(facts: CommandFacts, args: unknown[], typed: boolean): Promise<unknown> {
    const scope = this.#scope;
    if (scope.router.shutdown.begun) return Promise.reject(clientClosed(facts.name));
    if (isTraced()) return traced(commandContext(scope, facts, args), () => this.#run(facts, args, typed));
    return this.#run(facts, args, typed);
  }

  #run(facts: CommandFacts, args: unknown[], typed: boolean): Promise<unknown> {
    const scope = this.#scope;
    return scope.settings.cache
      ? cachedCall(this.#features.cache, scope, facts, args, typed)
      : call(scope, facts, args, typed);
  }

  async #subscribe(
    kind: Kind,
    channels: unknown,
    onMessage: MessageListener<Buffers>,
    options: unknown,
  ): Promise<Subscription> {
    checkListener(kind, onMessage);
    const { onGap } = checkOptions<SubscribeOptions<Buffers>>(options, { onGap: callback() });
    const scope = this.#scope;
    return await this.#features.subscriptions.subscribe(scope, kind, channels, {
      onMessage,
      onGap,
      buffers: scope.settings.buffers,
    });
  }
}
