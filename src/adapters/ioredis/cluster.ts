import { Readable } from 'node:stream';
import { scanKeys } from '../../operations/cluster-wide/scan-keys';
import { unsupported } from '../../operations/command';
import { mapLoaded } from '../../operations/context';
import type { Kind } from '../../pubsub/topic';
import { runBatch } from './batch';
import { Bridge } from './bridge';
import {
  type Argument,
  addCommands,
  Commander,
  type Issued,
  type ScanStreamOptions,
  send,
} from './commander';
import { Lifecycle, type Status } from './lifecycle';
import { Members, type NodeRole } from './members';
import type { Node } from './node';
import {
  type ClusterOptions,
  checkIoredisOptions,
  hideOptions,
  isOn,
  type ScriptDefinition,
} from './options';
import { Pipeline, refuseWatch } from './pipeline';
import { addCustomCommand, CustomCommand } from './scripts';
import type { ClusterNode, StartupNodes } from './startup-nodes';
import { EventSubscriptions } from './subscriptions';
import { type Callback, takeCallback, toError, withCallback } from './translate';

/** ioredis's `Cluster`, on slotwise's core. */
export class Cluster extends Commander {
  readonly isCluster = true;
  /** Libraries write to this, so nothing here depends on it. */
  status: Status = 'wait';
  readonly options: ClusterOptions;

  readonly #startupNodes: StartupNodes;
  readonly #members = new Members(this);
  readonly #subscriptions = new EventSubscriptions(this);
  readonly #lifecycle = new Lifecycle(this, () => {
    const bridge = new Bridge(this.#startupNodes, this.options);
    this.#members.follow(bridge);
    this.#subscriptions.restore(bridge);
    return bridge;
  });
  /** Custom commands go on this prototype, so that a pipeline costs no more for them. */
  readonly #Pipeline = class extends Pipeline {};

  constructor(startupNodes: StartupNodes, options?: ClusterOptions) {
    super();
    this.#startupNodes = startupNodes;
    this.options = {
      ...options,
      scaleReads: options?.scaleReads || 'master',
      enableOfflineQueue: isOn(options?.enableOfflineQueue ?? true),
      keyPrefix: options?.keyPrefix || options?.redisOptions?.keyPrefix,
    };
    hideOptions(this);
    checkIoredisOptions(startupNodes, this.options);
    for (const [name, definition] of Object.entries(this.options.scripts ?? {}))
      this.defineCommand(name, definition);
    if (!isOn(this.options.lazyConnect)) this.connect().catch(() => {});
  }

  /** Rejects once no seed can be reached, and goes on trying. */
  connect(): Promise<void> {
    return this.#lifecycle.connect();
  }

  /** Calls in progress have `disconnectTimeout` to finish, unless they block or the cluster is not ready. */
  disconnect(reconnect = false): void {
    this.#lifecycle.disconnect();
    if (reconnect) this.connect().catch(() => {});
  }

  /** Lets the calls in progress finish, but for blocking ones. */
  quit(callback?: Callback<'OK'>): Promise<'OK'> {
    return withCallback(
      this.#lifecycle.end().then(() => 'OK' as const),
      callback,
    );
  }

  duplicate(startupNodes: readonly ClusterNode[] = [], overrides?: ClusterOptions): Cluster {
    const options = { ...this.options, ...overrides };
    if (overrides?.redisOptions)
      options.redisOptions = { ...this.options.redisOptions, ...overrides.redisOptions };
    return new Cluster(startupNodes.length > 0 ? startupNodes : this.#startupNodes, options);
  }

  nodes(role: NodeRole = 'all'): Node[] {
    return this.#members.withRole(role);
  }

  /** For each slot, the `host:port` of its primary and then of its replicas. */
  get slots(): string[][] {
    return this.#members.slots;
  }

  /** The keys of every primary, in pages. As with a node's, `keyPrefix` is neither added nor taken off. */
  scanStream(options: Omit<ScanStreamOptions, 'noValues'> = {}): Readable {
    return Readable.from(scanKeys(this.#lifecycle.bridge().context(false), options));
  }

  refreshSlotsCache(callback?: Callback<void>): void {
    this.#attempt(callback, async ({ core: { context } }) => {
      const { topology } = context.router;
      await mapLoaded(context, 'refreshSlotsCache');
      topology.refresh();
      if (callback)
        await Promise.any(
          topology
            .candidates()
            .slice(0, 2)
            .map((node) => topology.load(node)),
        );
    }).catch(() => {});
  }

  defineCommand(name: string, definition: ScriptDefinition): void {
    const custom = new CustomCommand(definition);
    Pipeline.define(this.#Pipeline.prototype, name, custom);
    addCustomCommand(this, name, ({ args, buffers, callback }) =>
      this.#attempt(callback, (bridge) =>
        bridge.runScript(custom.script, ...custom.split(args, bridge.keyPrefix), buffers),
      ),
    );
  }

  pipeline(commands?: unknown[][]): Pipeline {
    return this.#batch(false, commands);
  }

  multi(commands?: unknown[][] | { pipeline?: boolean }, options?: { pipeline?: boolean }): Pipeline {
    const isList = Array.isArray(commands);
    if ((isList ? options : (options ?? commands))?.pipeline !== false)
      return this.#batch(true, isList ? commands : []);
    throw unsupported(
      'MULTI',
      'multi({ pipeline: false }) would change a connection that other calls share: chain the commands on multi()',
    );
  }

  watch(..._keys: Argument[]): Promise<'OK'> {
    return refuseWatch();
  }

  unwatch(callback?: Callback): Promise<'OK'> {
    return withCallback(Promise.resolve('OK'), callback);
  }

  subscribe(...args: Argument[]): Promise<number> {
    return this.#change('subscribe', 'SUBSCRIBE', args);
  }

  psubscribe(...args: Argument[]): Promise<number> {
    return this.#change('subscribe', 'PSUBSCRIBE', args);
  }

  ssubscribe(...args: Argument[]): Promise<number> {
    return this.#change('subscribe', 'SSUBSCRIBE', args);
  }

  unsubscribe(...args: Argument[]): Promise<number> {
    return this.#change('unsubscribe', 'SUBSCRIBE', args);
  }

  punsubscribe(...args: Argument[]): Promise<number> {
    return this.#change('unsubscribe', 'PSUBSCRIBE', args);
  }

  sunsubscribe(...args: Argument[]): Promise<number> {
    return this.#change('unsubscribe', 'SSUBSCRIBE', args);
  }

  /** @internal */
  [send](issued: Issued): Promise<unknown> {
    return this.#attempt(issued.callback, (bridge) => bridge.run(issued));
  }

  #attempt<T>(callback: Callback | undefined, run: (bridge: Bridge) => Promise<T>): Promise<T> {
    try {
      return withCallback(run(this.#lifecycle.bridge()), callback);
    } catch (error) {
      return withCallback(Promise.reject(toError(error)), callback);
    }
  }

  #change(how: 'subscribe' | 'unsubscribe', kind: Kind, args: unknown[]): Promise<number> {
    return this.#attempt(takeCallback(args), (bridge) => this.#subscriptions[how](bridge, kind, args));
  }

  #batch(isTransaction: boolean, commands: unknown[][] | undefined): Pipeline {
    return new this.#Pipeline((steps) => runBatch(this.#lifecycle, steps, isTransaction), commands);
  }
}

addCommands(Cluster.prototype);
