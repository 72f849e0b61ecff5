import { EventEmitter } from 'node:events';
import { ContextEmitter } from './context-emitter';
import type { SlotwiseError } from './errors';
import { nextTick, queueMicrotask } from './timers';

/** Nodes are named by `host:port`. */
export interface ClusterEvents {
  /** The slot map was loaded, or a refresh found it changed. */
  topology: [event: { primaries: string[]; replicas: string[] }];
  nodeUp: [event: { node: string }];
  nodeDown: [event: { node: string; error: SlotwiseError }];
  redirect: [event: { kind: 'MOVED' | 'ASK'; command: string; slot: number; from: string; to: string }];
  /** A command will be sent again for a reason other than a redirect, such as `TRYAGAIN`. */
  retry: [event: { reason: string; command: string; node: string }];
  /** One of your listeners threw. With no listener here, the error is thrown again on the next tick. */
  listenerError: [error: unknown];
}

export class Events extends ContextEmitter {
  /** Adds one of the client's own listeners, which must not keep the present caller's async context alive. */
  observe<Name extends keyof ClusterEvents>(
    name: Name,
    listener: (...args: ClusterEvents[Name]) => void,
  ): void {
    EventEmitter.prototype.on.call(this, name, listener as (...args: unknown[]) => void);
  }

  /** Listeners run later and one by one, so that none can re-enter the router or disturb another. */
  announce<Name extends keyof ClusterEvents>(name: Name, ...args: ClusterEvents[Name]): void {
    if (this.listenerCount(name) === 0) return;
    queueMicrotask(() => {
      for (const listener of this.rawListeners(name)) {
        this.guard(() => listener(...args), name === 'listenerError' ? throwLater : this.surface);
      }
    });
  }

  /** Runs a user's function, and hands on what it throws or rejects with. */
  guard(run: () => unknown, onError = this.surface): void {
    try {
      const result = run();
      if (result instanceof Promise) result.catch(onError);
    } catch (error) {
      onError(error);
    }
  }

  /** Makes known an error from a user's listener. */
  readonly surface = (error: unknown): void => {
    if (this.listenerCount('listenerError') > 0) this.announce('listenerError', error);
    else throwLater(error);
  };
}

function throwLater(error: unknown): void {
  nextTick(() => {
    throw error;
  });
}
