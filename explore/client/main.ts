// The process of one client. It can be stalled while the relays go on, and must end by itself after `close()`.
import { clearInterval } from 'node:timers';
import { setTimeout as sleep } from 'node:timers/promises';
import type * as Slotwise from '../../src';
import { now } from '../history';
import { Caller } from './caller';
import { HOSTS, watchProcess } from './host';
import { checkRetention, measure } from './memory';
import { Recorder } from './recorder';
import { SURGES } from './surges';
import type { Assignment, Order, Surge } from './terms';

/** The checks tell whether a call that is still unsettled by then has had long enough. */
const DRAIN_MS = 2000;

const assignment: Assignment = JSON.parse(process.argv[2] ?? '');
const { Cluster }: typeof Slotwise = await import(assignment.build);
const recorder = new Recorder(assignment.plan.id);
const heartbeat = watchProcess(recorder);
const caller = new Caller(assignment, recorder, Cluster);
HOSTS[assignment.plan.host]();

async function carryOut(order: Order): Promise<unknown> {
  switch (order.type) {
    case 'start':
      return caller.start();
    case 'surge':
      return SURGES[order.fault.kind as Surge](caller, order.fault);
    case 'measure':
      return recorder.note({ type: 'usage', usage: await measure() });
    case 'drain':
      caller.stop();
      for (const end = now() + DRAIN_MS; recorder.unsettled > 0 && now() < end; ) await sleep(20);
      return recorder.unsettled === 0 && checkRetention(recorder);
    case 'close':
      await caller.close(0);
      clearInterval(heartbeat);
      return process.channel?.unref();
  }
}

process.on('beforeExit', () => recorder.flush());
process.on('disconnect', () => process.exit());
process.on('message', async ({ number, order }: { number: number; order: Order }) => {
  await carryOut(order);
  recorder.flush(number);
});
