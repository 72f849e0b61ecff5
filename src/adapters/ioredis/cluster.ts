import { SlotwiseError } from '../../base/errors';
import { unsupported } from '../../operations/command';
import { mapLoaded } from '../../operations/node-call';
import type { Kind } from '../../pubsub/topic';
import { addCommands, Commander, type Issued, type Loose, send } from './commander';
import { Node } from './node';
import {
  type ClusterNode,
  type ClusterOptions,
  type ScriptDefinition,
  toCoreOptions,
  toSeeds,
} from './options';
import { Pipeline, refuseWatch } from './pipeline';
import { addCustomCommand, CustomCommand } from './scripts';
import { Session } from './session';
import { EventSubscriptions } from './subscriptions';
import { type Callback, connectionClosed, takeCallback, toError, withCallback } from './translate';

export type Status =
  'wait' | 'connecting' | 'connect' | 'ready' | 'reconnecting' | 'disconnecting' | 'close' | 'end';

/** ioredis's `Cluster`, on slotwise's core. */
export class Cluster extends Commander {
  readonly isCluster = true;
  /** Libraries write to this, so nothing here depends on it. */
  status: Status = 'wait';
  readonly options: ClusterOptions;

  readonly #startupNodes: ClusterNode | readonly ClusterNode[];
  #session: Session | undefined;
  #phase: 'lazy' | 'connecting' | 'ready' | 'ended' = 'lazy';
  #nodes = new Map<string, Node>();
  readonly #subscriptions = new EventSubscriptions(this);
  /** Custom commands go on this prototype, so that a pipeline costs no more for them. */
  readonly #Pipeline = class extends Pipeline {};

  constructor(startupNodes: ClusterNode | readonly ClusterNode[], options: ClusterOptions = {}) {
    super();
    this.#startupNodes = startupNodes;
    this.options = { scaleReads: 'master', enableOfflineQueue: true, ...options };
    this.options.keyPrefix ??= options.redisOptions?.keyPrefix;
    for (const [name, definition] of Object.entries(options.scripts ?? {}))
      this.defineCommand(name, definition);
    // Wrong options throw here, lazy or not.
    toSeeds(startupNodes, this.options);
    toCoreOptions(startupNodes, this.options);
    if (!options.lazyConnect) this.#open().catch(() => {});
  }

  connect(): Promise<void> {
    const isOpen = this.#phase === 'connecting' || this.#phase === 'ready';
    if (isOpen) return Promise.reject(unsupported('connect', 'Redis is already connecting/connected'));
    return this.#open();
  }

  /** Ends at once. Calls in progress reject, each with its outcome. */
  disconnect(reconnect = false): void {
    void this.#end(0);
    if (reconnect) this.#open().catch(() => {});
  }

  /** Lets the calls in progress finish, but for blocking ones. */
  quit(callback?: Callback): Promise<'OK'> {
    const ended = this.#phase === 'ended' ? Promise.reject(connectionClosed()) : this.#end(undefined);
    return withCallback(
      ended.then(() => 'OK' as const),
      callback,
    );
  }

  duplicate(startupNodes: readonly ClusterNode[] = [], options: ClusterOptions = {}): Cluster {
    return new Cluster(startupNodes.length > 0 ? startupNodes : this.#startupNodes, {
      ...this.options,
      ...options,
    });
  }

  nodes(role: 'master' | 'slave' | 'all' = 'all'): Node[] {
    if (!['master', 'slave', 'all'].includes(role))
      throw unsupported('nodes', 'Invalid role. Expected "all", "master" or "slave"');
    return [...this.#nodes.values()].filter(
      ({ options }) => role === 'all' || options.readOnly === (role === 'slave'),
    );
  }

  refreshSlotsCache(callback?: (error: Error | null) => void): void {
    this.#session?.core.scope.router.topology.refresh();
    if (callback) process.nextTick(callback, null);
  }

  defineCommand(name: string, definition: ScriptDefinition): void {
    const custom = new CustomCommand(definition);
    Pipeline.define(this.#Pipeline.prototype, name, custom);
    addCustomCommand(this, name, (args, buffers) =>
      this.#attempt(takeCallback(args), (session) =>
        session.runScript(custom.script, ...custom.split(args, session.keyPrefix), buffers),
      ),
    );
  }

  pipeline(commands?: unknown[][]): Pipeline {
    return this.#batch(false, commands);
  }

  multi(commands?: unknown[][]): Pipeline {
    if (commands === undefined || Array.isArray(commands)) return this.#batch(true, commands);
    throw unsupported(
      'MULTI',
      'multi({ pipeline: false }) would change a connection that other calls share: chain the commands on multi()',
    );
  }

  watch(..._keys: Loose[]): never {
    return refuseWatch();
  }

  unwatch(callback?: Callback): Promise<'OK'> {
    return withCallback(Promise.resolve('OK'), callback);
  }

  subscribe(...args: Loose[]): Promise<number> {
    return this.#change('subscribe', 'SUBSCRIBE', args);
  }

  psubscribe(...args: Loose[]): Promise<number> {
    return this.#change('subscribe', 'PSUBSCRIBE', args);
  }

  ssubscribe(...args: Loose[]): Promise<number> {
    return this.#change('subscribe', 'SSUBSCRIBE', args);
  }

  unsubscribe(...args: Loose[]): Promise<number> {
    return this.#change('unsubscribe', 'SUBSCRIBE', args);
  }

  punsubscribe(...args: Loose[]): Promise<number> {
    return this.#change('unsubscribe', 'PSUBSCRIBE', args);
  }

  sunsubscribe(...args: Loose[]): Promise<number> {
    return this.#change('unsubscribe', 'SSUBSCRIBE', args);
  }

  [send](issued: Issued): Promise<unknown> {
    return this.#attempt(issued.callback, (session) => session.run(issued));
  }

  #attempt<T>(callback: Callback | undefined, run: (session: Session) => Promise<T>): Promise<T> {
    try {
      return withCallback(run(this.#ready()), callback);
    } catch (error) {
      return withCallback(Promise.reject(toError(error)), callback);
    }
  }

  #change(how: 'subscribe' | 'unsubscribe', kind: Kind, args: unknown[]): Promise<number> {
    return this.#attempt(takeCallback(args), (session) => this.#subscriptions[how](session, kind, args));
  }

  #batch(isTransaction: boolean, commands: unknown[][] = []): Pipeline {
    const batch: Loose = new this.#Pipeline(() => this.#ready(), isTransaction);
    for (const [name, ...args] of commands) batch[String(name)](...args);
    return batch;
  }

  /** The session to send on. */
  #ready(): Session {
    if (this.#phase === 'ready') return this.#session as Session;
    if (this.#phase === 'ended') throw connectionClosed();
    if (this.#phase === 'lazy') this.#open().catch(() => {});
    if (this.options.enableOfflineQueue) return this.#session as Session;
    throw new SlotwiseError('UNREACHABLE', "Cluster isn't ready and enableOfflineQueue options is false", {
      outcome: 'not-applied',
    });
  }

  /** Rejects at the first failure, and goes on trying. */
  #open(): Promise<void> {
    const session = new Session(this.#startupNodes, this.options);
    const { scope, events } = session.core;
    this.#session = session;
    this.#phase = 'connecting';
    this.#setStatus('connecting');
    events.on('topology', () => this.#listNodes(session));
    events.on('nodeDown', ({ node, error }) => this.emit('node error', error, node));
    this.#subscriptions.restore(session);
    const load = (): Promise<void> =>
      mapLoaded(scope, 'connect').then(
        () => this.#onLoaded(session),
        (error) => {
          if (this.#session === session) {
            load().catch(() => {});
            if (this.listenerCount('error') > 0) process.nextTick(() => this.emit('error', toError(error)));
          }
          throw toError(error);
        },
      );
    return load();
  }

  #onLoaded(session: Session): void {
    if (this.#session !== session) throw connectionClosed();
    this.#listNodes(session);
    this.#phase = 'ready';
    this.#setStatus('connect');
    this.#setStatus('ready');
  }

  async #end(timeoutMs: number | undefined): Promise<void> {
    if (this.#phase === 'ended') return;
    const session = this.#session;
    this.#session = undefined;
    this.#phase = 'ended';
    this.#nodes = new Map();
    this.#setStatus('disconnecting');
    await session?.close(timeoutMs);
    if (this.#phase !== 'ended') return;
    this.#setStatus('close');
    this.#setStatus('end');
  }

  #setStatus(status: Status): void {
    this.status = status;
    process.nextTick(() => this.emit(status));
  }

  #listNodes(session: Session): void {
    if (this.#session !== session) return;
    const before = this.#nodes;
    this.#nodes = new Map();
    const { shards, ids } = session.core.scope.router.topology;
    for (const node of ids.keys()) {
      const isReplica = !shards.has(node);
      const known = before.get(node.label);
      const member =
        known ??
        new Node(session, node.address, isReplica, this.options.redisOptions, (commands) =>
          this.pipeline(commands),
        );
      member.options.readOnly = isReplica;
      this.#nodes.set(node.label, member);
      if (!known) process.nextTick(() => this.emit('+node', member));
    }
    for (const [label, member] of before)
      if (!this.#nodes.has(label)) process.nextTick(() => this.emit('-node', member));
    process.nextTick(() => this.emit('refresh'));
  }
}

addCommands(Cluster.prototype);
