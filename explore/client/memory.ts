import { createHook } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { collectGarbage } from '../../bench/growth/memory';
import type { Usage } from '../history';
import type { Recorder } from './recorder';

const COLLECTIONS = 20;

/** Unlike the process's list of active resources, these hold what is unreferenced, or ended but still kept. */
const resources: Record<string, Set<WeakRef<object>>> = { TCPWRAP: new Set(), Timeout: new Set() };
createHook({ init: (_id, type, _trigger, resource) => resources[type]?.add(new WeakRef(resource)) }).enable();

function countOf(type: string): number {
  const references = resources[type] as Set<WeakRef<object>>;
  for (const reference of references) if (!reference.deref()) references.delete(reference);
  return references.size;
}

export async function measure(): Promise<Usage> {
  await collectGarbage();
  const { heapUsed: heap, external } = process.memoryUsage();
  return { heap, external, sockets: countOf('TCPWRAP'), timers: countOf('Timeout') };
}

/** With the client still open, nothing of a settled call may be left. */
export async function checkRetention(recorder: Recorder): Promise<void> {
  for (let i = 0; i < COLLECTIONS && recorder.retained.size > 0; i++) {
    await collectGarbage();
    await sleep(10 * i);
  }
  if (recorder.retained.size > 0)
    recorder.complain("a settled call's context is kept alive", [...recorder.retained].slice(0, 5));
}
