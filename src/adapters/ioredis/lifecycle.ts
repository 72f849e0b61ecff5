import type { EventEmitter } from 'node:events';
import type { SlotwiseError } from '../../base/errors';
import { clearTimeout, nextTick, setTimeout } from '../../base/timers';
import { isRejection } from '../../connection/handshake';
import { Deferred, mapLoaded } from '../../operations/context';
import type { Bridge } from './bridge';
import type { ClusterOptions } from './options';
import { connectionClosed, refusal, toError } from './translate';

export type Status =
  'wait' | 'connecting' | 'connect' | 'ready' | 'reconnecting' | 'disconnecting' | 'close' | 'end';

interface Owner extends EventEmitter {
  status: Status;
  readonly options: ClusterOptions;
}

/** Tells the core's state as ioredis's `status` and events. It dials nothing: the core does that by itself. */
export class Lifecycle {
  private phase: 'lazy' | 'connecting' | 'ready' | 'down' | 'ended' = 'lazy';
  /** The latest one, open or not. */
  private current: Bridge | undefined;
  /** The calls of `connect` that await their answer. */
  private readonly connecting: Deferred<void>[] = [];
  private patience: NodeJS.Timeout | undefined;

  constructor(
    private readonly owner: Owner,
    private readonly open: () => Bridge,
  ) {}

  /** The bridge to send on. Throws if nothing may be sent. */
  bridge(): Bridge {
    if (this.phase === 'ready') return this.current as Bridge;
    if (this.phase === 'ended') throw connectionClosed();
    if (this.phase === 'lazy') void this.connect();
    if (this.owner.options.enableOfflineQueue) return this.current as Bridge;
    throw refusal('UNREACHABLE', "Cluster isn't ready and enableOfflineQueue options is false");
  }

  connect(): Promise<void> {
    if (this.phase === 'connecting' || this.phase === 'ready')
      return Promise.reject(refusal('UNSUPPORTED', 'Redis is already connecting/connected'));
    const connected = new Deferred<void>();
    connected.promise.catch(() => {});
    this.connecting.push(connected);
    if (this.phase === 'down') return connected.promise;
    this.watch(this.open());
    this.enter('connecting', 'connecting');
    return connected.promise;
  }

  /** Calls have until their deadlines to finish, or `timeoutMs`, which a later call may shorten. */
  async end(timeoutMs?: number): Promise<void> {
    const { current, phase } = this;
    if (phase !== 'ended') this.enter('ended', 'disconnecting');
    for (const waiter of this.connecting.splice(0)) waiter.reject(connectionClosed());
    await current?.close(timeoutMs);
    if (phase !== 'ended' && this.current === current) this.enter('ended', 'close', 'end');
  }

  disconnect(): void {
    const disconnectTimeout = Number(this.owner.options.redisOptions?.disconnectTimeout ?? 2000);
    void this.end(this.phase === 'ready' || this.phase === 'ended' ? disconnectTimeout : 0);
  }

  private watch(bridge: Bridge): void {
    this.current = bridge;
    const { context, events } = bridge.core;
    const { topology, shutdown } = context.router;
    const onUp = (): void => {
      if (shutdown.begun || !topology.loaded || this.phase === 'ready') return;
      this.enter('ready', 'connect', 'ready');
      for (const waiter of this.connecting.splice(0)) waiter.resolve(undefined);
    };
    events.observe('topology', onUp);
    events.observe('nodeUp', onUp);
    events.observe('nodeDown', ({ node, error }) => {
      if (shutdown.begun) return;
      nextTick(() => this.owner.emit('node error', error, node));
      if ([...topology.nodes.values()].every(({ failure }) => failure)) this.onDown(error);
    });
    // A seed may answer and still give no map.
    mapLoaded(context, 'connect').catch((error) => shutdown.begun || this.onDown(error));
  }

  private onDown(cause: SlotwiseError): void {
    if (this.phase === 'down') return;
    const reason = isRejection(cause)
      ? (toError(cause) as SlotwiseError)
      : refusal('UNREACHABLE', 'None of startup nodes is available', cause);
    this.enter('down', 'close');
    nextTick(() => this.owner.listenerCount('error') > 0 && this.owner.emit('error', reason));
    this.waitOrGiveUp(1, reason);
  }

  private waitOrGiveUp(times: number, reason: SlotwiseError): void {
    const { owner } = this;
    for (const waiter of this.connecting.splice(0)) waiter.reject(reason);
    const { clusterRetryStrategy = () => Math.min(100 + times * 2, 2000) } = owner.options;
    const delayMs = clusterRetryStrategy?.call(owner, times, reason);
    if (this.phase !== 'down') return;
    if (typeof delayMs !== 'number') return void this.end(0);
    owner.status = 'reconnecting';
    nextTick(() => owner.emit('reconnecting', delayMs));
    this.patience = setTimeout(() => this.waitOrGiveUp(times + 1, reason), delayMs);
  }

  private enter(phase: Lifecycle['phase'], ...statuses: Status[]): void {
    clearTimeout(this.patience);
    this.phase = phase;
    for (const status of statuses) {
      this.owner.status = status;
      nextTick(() => this.owner.emit(status));
    }
  }
}
