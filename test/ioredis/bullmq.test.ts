import * as bullmq6 from 'bullmq';
import * as bullmq5 from 'bullmq5';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { keySlot } from '../../src';
import type { TestCluster } from '../../src/testing';
import { connectionsNamed, endsOfAMove, shareCluster } from '../support/real-cluster';
import { adapt } from './adapter';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { replicas: 1, nodeTimeoutMs: 10_000 });

const eventually = (check) => vi.waitFor(check, { timeout: 30_000, interval: 10 });
const versions = [
  ['5', bullmq5],
  ['6', bullmq6],
] as const;

/** One queue's parts, on one client. They are closed with the test, and their errors are collected. */
function setUp(bullmq, tag: string, name = 'jobs') {
  const connection = adapt(cluster, { redisOptions: { maxRetriesPerRequest: null } });
  const options = { connection, prefix: `{${tag}}` };
  const errors: Error[] = [];
  const own = (part) => {
    onTestFinished(() => part.close());
    return part.on('error', (error) => errors.push(error));
  };
  return {
    connection,
    errors,
    queue: own(new bullmq.Queue(name, options)),
    work: (run, more = {}) => own(new bullmq.Worker(name, run, { ...options, ...more })),
    listen: () => own(new bullmq.QueueEvents(name, { ...options, lastEventId: '0' })),
    flows: () => own(new bullmq.FlowProducer(options)),
  };
}

describe.each(versions)('BullMQ %s', (version, bullmq) => {
  test('runs jobs, retries a failure, and reports each as an event', async () => {
    const { queue, work, listen, errors } = setUp(bullmq, `events${version}`);
    const events = listen();
    const progress: unknown[] = [];
    events.on('progress', ({ data }) => progress.push(data));
    work(async (job) => {
      if (job.attemptsMade === 0) throw new Error('not yet');
      await job.updateProgress(50);
      return job.data.n * 2;
    });
    const job = await queue.add('double', { n: 21 }, { attempts: 2 });
    expect(await job.waitUntilFinished(events)).toBe(42);
    const doomed = await queue.add('double', { n: 1 });
    await expect(doomed.waitUntilFinished(events)).rejects.toThrow('not yet');
    await eventually(() => expect(progress).toEqual([50]));
    expect(await queue.getJobCounts('completed', 'failed')).toEqual({ completed: 1, failed: 1 });
    expect(errors).toEqual([]);
  });

  test('holds a delayed job until its time', async () => {
    const { queue, work } = setUp(bullmq, `delayed${version}`);
    const job = await queue.add('later', {}, { delay: 300 });
    expect(await job.getState()).toBe('delayed');
    const ranAt = await new Promise<number>((resolve) => work(async () => resolve(Date.now())));
    expect(ranAt).toBeGreaterThanOrEqual(job.timestamp + 300);
  });

  test("gives a flow's parent the results of its children", async () => {
    const { flows, work, listen } = setUp(bullmq, `flow${version}`);
    work(async (job) => job.data.n ?? Object.values(await job.getChildrenValues()).sort());
    const children = [1, 2, 3].map((n) => ({ name: 'part', queueName: 'jobs', data: { n } }));
    const { job } = await flows().add({ name: 'whole', queueName: 'jobs', data: {}, children });
    expect(await job.waitUntilFinished(listen())).toEqual([1, 2, 3]);
  });

  test('counts each waiting worker once, whichever node has the queue', async () => {
    for (const tag of ['a', 'b', 'c']) {
      const { queue, work } = setUp(bullmq, tag, `counted${version}`);
      const workers = [work(async () => {}), work(async () => {})];
      const owner = await cluster.ownerOf(tag);
      await eventually(async () =>
        expect(String(await owner.call('CLIENT', 'LIST')).match(/ flags=b .*cmd=bzpopmin/g)).toHaveLength(2),
      );
      await eventually(async () => expect(await queue.getWorkers()).toHaveLength(2));
      await Promise.all(workers.map((worker) => worker.close()));
      await eventually(async () => expect(await queue.getWorkers()).toEqual([]));
    }
  });

  test('lets the job in hand finish on close, and leaves no connection', async () => {
    const { queue, work, connection, errors } = setUp(bullmq, `close${version}`);
    let closed: Promise<void> | undefined;
    const worker = work(async () => {
      closed = worker.close();
      await queue.count();
    });
    await connection.client('SETNAME', `closing${version}`);
    const job = await queue.add('last', {});
    await eventually(() => expect(closed).toBeDefined());
    await closed;
    expect(await job.getState()).toBe('completed');
    await queue.close();
    await connection.quit();
    for (const name of [`closing${version}`, queue.clientName()])
      await eventually(async () => expect(await connectionsNamed(cluster.nodes, name)).toEqual([]));
    expect(errors).toEqual([]);
  });
});

test('both lose no job and run none twice through a reshard and a planned failover', async () => {
  const tag = 'moving';
  let isMoving = true;
  const runs = versions.map(([version, bullmq]) => {
    const { queue, work, listen, errors } = setUp(bullmq, tag, `jobs${version}`);
    const run = { queue, errors, added: 0, ran: [] as number[], heard: [] as string[] };
    listen().on('completed', ({ jobId }) => run.heard.push(jobId));
    for (const concurrency of [1, 8]) work(async (job) => void run.ran.push(job.data.n), { concurrency });
    return run;
  });
  const feeding = runs.map(async (run) => {
    while (isMoving) {
      const jobs = [1, 2, 3, 4].map(() => ({
        name: 'n',
        data: { n: run.added++ },
        opts: { removeOnComplete: 20 },
      }));
      await run.queue.addBulk(jobs);
      await run.queue.add('n', { n: run.added++ }, { delay: 20, removeOnComplete: 20 });
      await eventually(() => expect(run.added - run.ran.length).toBeLessThan(20));
    }
  });
  const someRun = async () => {
    for (const run of runs) {
      const before = run.ran.length;
      await eventually(() => expect(run.ran.length).toBeGreaterThan(before + 30));
    }
  };
  try {
    await someRun();
    const { target } = await endsOfAMove(cluster, tag);
    await cluster.moveSlots([keySlot(tag)], target, { pauseMs: 200 });
    await someRun();
    const [replica] = await cluster.replicasOf(target);
    await cluster.failover(replica);
    await someRun();
  } finally {
    isMoving = false;
  }
  await Promise.all(feeding);
  for (const { added, ran, heard, errors } of runs) {
    await eventually(() => expect(new Set(heard).size).toBe(added));
    expect(ran.toSorted((a, b) => a - b)).toEqual([...Array(added).keys()]);
    expect(heard).toHaveLength(added);
    expect(errors).toEqual([]);
  }
});
