import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { startCluster, type TestCluster, type TestNode } from '../../../src/testing';
import type { ClientName } from '../../clients';
import { readVersion } from '../../servers';
import { endOf, startWorker } from '../../worker-process';
import type { Assignment } from './getter';
import { KEY, RATES, REPLY_BYTES, SURGE_SECONDS, WATCH_MS } from './load';
import type { Score } from './score';

export const GETTER = 'faults/overload/getter';

export type Outcome = { readonly client: ClientName } & (Score | { readonly crash: string });

export interface Overload {
  readonly server: string;
  readonly outcomes: Outcome[];
}

const PATIENCE_MS = 20_000;

/** Puts the clients through the overload together. Each has a server of its own, so as to have the whole link. */
export async function runOverload(clients: ClientName[]): Promise<Overload> {
  const clusters = await Promise.all(clients.map(startBehindSlowLink));
  const getters = clients.map((client, i) => startGetter({ client, seed: clusters[i]?.seeds[0] as string }));
  try {
    const server = await readVersion(clusters[0] as TestCluster);
    await Promise.allSettled(getters.map(({ ready }) => ready));
    return { server, outcomes: await Promise.all(getters.map(({ run }) => run())) };
  } finally {
    await Promise.all([...getters, ...clusters].map((started) => started.stop()));
  }
}

async function startBehindSlowLink(): Promise<TestCluster> {
  const cluster = await startCluster({ primaries: 1, proxy: true });
  const node = cluster.nodes[0] as TestNode;
  await node.call('SET', KEY, 'x'.repeat(REPLY_BYTES));
  const framedBytes = `$${REPLY_BYTES}\r\n\r\n`.length + REPLY_BYTES;
  await cluster.shapeLink(node, { downloadBytesPerSecond: RATES.capacity * framedBytes });
  return cluster;
}

function startGetter(assignment: Assignment) {
  const { client } = assignment;
  // Some peers log each failure.
  const child = startWorker(GETTER, assignment, ['ignore', 'ignore']);
  const ended = endOf(child);

  async function nextMessage(dueInMs: number): Promise<unknown> {
    const overdue = sleep(dueInMs + PATIENCE_MS, 'it did not answer', { ref: false });
    const first = await Promise.race([once(child, 'message'), ended, overdue]);
    if (typeof first === 'string') throw new Error(first);
    return first[0];
  }

  const ready = nextMessage(0);
  ready.catch(() => {});
  return {
    ready,
    async run(): Promise<Outcome> {
      try {
        await ready;
        child.send('start', () => {});
        return { client, ...((await nextMessage(SURGE_SECONDS * 1000 + WATCH_MS)) as Score) };
      } catch (error) {
        return { client, crash: (error as Error).message };
      }
    },
    async stop(): Promise<void> {
      child.kill('SIGKILL');
      await ended;
    },
  };
}
