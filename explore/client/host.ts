// The process around a client: what it does to the client, and what it must be spared.
import { Socket } from 'node:net';
import { startHeartbeat } from '../heartbeat';
import { now } from '../history';
import type { ClientPlan } from '../plan';
import type { Recorder } from './recorder';

const LONG_TURN_MS = 1000;

const cpuMs = (): number => process.cpuUsage().user / 1000;

/** A loop that holds the event loop as a busy one does, and leaves the core to the servers. */
export function spin(ms: number): void {
  const cell = new Int32Array(new SharedArrayBuffer(4));
  for (const end = now() + ms; now() < end; ) Atomics.wait(cell, 0, 0, 1);
}

export const HOSTS: Record<ClientPlan['host'], () => void> = {
  plain() {},

  /** A test runner's clock, which nobody advances. */
  'fake timers'() {
    const timer = { ref: () => timer, unref: () => timer, refresh: () => timer, hasRef: () => false };
    for (const kind of ['Timeout', 'Interval', 'Immediate'])
      Object.assign(globalThis, { [`set${kind}`]: () => timer, [`clear${kind}`]: () => {} });
    const stoppedAt = now();
    Date.now = () => stoppedAt;
    Object.defineProperty(globalThis, 'performance', { value: { now: () => 0 } });
  },

  'frozen prototypes': () => void Object.freeze(Object.prototype),
};

/** Records stalls, dials and anything thrown at the process, until the timer that it gives is cleared. */
export function watchProcess(recorder: Recorder): NodeJS.Timeout {
  process.on('uncaughtException', (error) => recorder.complain('an uncaught exception', error.stack));
  process.on('unhandledRejection', (error) => recorder.complain('an unhandled rejection', error));
  Socket.prototype.connect = new Proxy(Socket.prototype.connect, {
    apply(connect, socket, args) {
      recorder.note({ type: 'dial' });
      return Reflect.apply(connect, socket, args);
    },
  });
  let cpuAtLastBeat = cpuMs();
  return startHeartbeat((from) => {
    if (from) recorder.note({ type: 'stall', from });
    // Time on the CPU, unlike time on the clock, does not grow when the machine is loaded.
    const usedMs = cpuMs() - cpuAtLastBeat;
    if (usedMs > LONG_TURN_MS) recorder.complain('a long turn of the event loop', `${Math.round(usedMs)} ms`);
    cpuAtLastBeat += usedMs;
    recorder.flush();
  });
}
