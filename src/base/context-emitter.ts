import { AsyncResource } from 'node:async_hooks';
import { EventEmitter } from 'node:events';

type Listener = Parameters<EventEmitter['on']>[1];
type Name = string | symbol;

/**
 * Runs each listener in the async context in which it was added. A plain emitter would show it that of
 * whichever caller happened to cause the event.
 */
export class ContextEmitter extends EventEmitter {
  override on(name: Name, listener: Listener): this {
    return super.on(name, inContext(listener));
  }

  override addListener(name: Name, listener: Listener): this {
    return super.on(name, inContext(listener));
  }

  override prependListener(name: Name, listener: Listener): this {
    return super.prependListener(name, inContext(listener));
  }

  override once(name: Name, listener: Listener): this {
    return super.on(name, this.#once(name, listener));
  }

  override prependOnceListener(name: Name, listener: Listener): this {
    return super.prependListener(name, this.#once(name, listener));
  }

  #once(name: Name, listener: Listener): Listener {
    let isSpent = false;
    const wrapper = inContext(listener, (...args) => {
      if (isSpent) return undefined;
      isSpent = true;
      this.removeListener(name, wrapper);
      return listener.apply(this, args);
    });
    return wrapper;
  }
}

function inContext(listener: Listener, run = listener): Listener {
  // The emitter has its own error for this.
  if (typeof listener !== 'function') return listener;
  const context = new AsyncResource('slotwise.listener');
  function wrapper(this: unknown, ...args: unknown[]): unknown {
    return context.runInAsyncScope(run, this, ...args);
  }
  // By this property `off` and `listeners` know a wrapped function.
  return Object.assign(wrapper, { listener });
}
