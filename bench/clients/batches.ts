import keySlot from 'cluster-key-slot';
import type { Client, FullClient, Step } from './client';

type Pipeline = Client['pipeline'];

interface Batch {
  get(key: string): unknown;
  set(key: string, value: string): unknown;
  del(keys: string[]): unknown;
}

/** Adds the steps to a pipeline or a transaction of any client. */
export function queue<Kind extends Batch>(batch: Kind, steps: Step[]): Kind {
  for (const { key, value, deletes } of steps) {
    if (value !== undefined) batch.set(key, value);
    else if (deletes) batch.del([key]);
    else batch.get(key);
  }
  return batch;
}

/** A pipeline over all slots, for a client whose own reach only one node: one for each, all sent at once. */
export function splitByNode(
  ownerOf: (slot: number) => unknown,
  runOnOneNode: Pipeline,
  keyPrefix = '',
): Pipeline {
  return async (steps) => {
    const groups = new Map<unknown, { steps: Step[]; indexes: number[] }>();
    steps.forEach((step, index) => {
      const owner = ownerOf(keySlot(keyPrefix + step.key));
      const group = groups.get(owner);
      if (group) {
        group.steps.push(step);
        group.indexes.push(index);
      } else {
        groups.set(owner, { steps: [step], indexes: [index] });
      }
    });

    const results = new Array<unknown>(steps.length);
    await Promise.all(
      Array.from(groups.values(), async (group) => {
        const replies = await runOnOneNode(group.steps);
        group.indexes.forEach((index, position) => {
          results[index] = replies[position];
        });
      }),
    );
    return results;
  };
}

/** `mget`, `mset` and `del` as pipelines of single commands, which on untagged keys is every peer's fastest way. */
export function batchesOn(pipeline: Pipeline): Pick<FullClient, 'mget' | 'mset' | 'del' | 'pipeline'> {
  return {
    pipeline,
    mget: (keys) => pipeline(keys.map((key) => ({ key, value: undefined }))),
    async mset(entries) {
      const replies = await pipeline(Object.keys(entries).map((key) => ({ key, value: entries[key] })));
      return replies[0];
    },
    async del(keys) {
      const replies = await pipeline(keys.map((key) => ({ key, value: undefined, deletes: true })));
      return (replies as number[]).reduce((sum, count) => sum + count, 0);
    },
  };
}
