import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BatchError, type Cluster, SlotwiseError } from '../../src';
import { until } from '../support/observe';
import { keysSharingASlot } from '../support/real-cluster';
import { startScripted } from '../support/scripted-cluster';
import { RandomCluster } from './random-cluster';

// For a longer search: SLOTWISE_SEEDS=1,2,3 SLOTWISE_RUNS=1000, with a longer --testTimeout.
const SEEDS = (process.env.SLOTWISE_SEEDS ?? '1,2').split(',').map(Number);
const RUNS = Number(process.env.SLOTWISE_RUNS ?? 40);

const KEYS = ['{a}1', '{a}2', '{a}3', '{b}1', '{b}2', ...keysSharingASlot('chance', 2)];
const PATIENT_MS = 20_000;

const key = fc.constantFrom(...KEYS);
const keys = fc.uniqueArray(key, { minLength: 2, maxLength: 5 });
const node = fc.nat(2);
const weighted = (...choices) => fc.oneof(...choices.map(([weight, arbitrary]) => ({ weight, arbitrary })));
const named = (name, fields) => fc.record({ name: fc.constant(name), ...fields }, { noNullPrototype: true });

const command = weighted(
  [6, named('getset', { keys: fc.tuple(key) })],
  [1, named('get', { keys: fc.tuple(key) })],
  [2, named('mset', { keys })],
  [1, named('mget', { keys })],
);
const patience = fc.constantFrom('patient', 'patient', 'patient', 'patient', 'hasty', 'abortable');
const mishap = fc.constantFrom('cut before', 'cut after', 'delay', 'delay', 'CLUSTERDOWN', 'LOADING');
const step = weighted(
  [8, named('call', { commands: fc.tuple(command), patience })],
  [3, named('pipeline', { commands: fc.array(command, { minLength: 2, maxLength: 8 }), patience })],
  [3, named('migrate', { key, node })],
  [2, named('handOver', { key, node })],
  [3, named('mishap', { mishap, node })],
  [5, named('wait', { ms: fc.constantFrom(0, 0, 0, 1, 5) })],
  [1, named('abort', {})],
);

/** Makes the calls, and notes what each write was told. */
class Caller {
  readonly writes = [];
  readonly wrong: unknown[] = [];
  unsettled = 0;
  private controller = new AbortController();
  private lastId = 0;

  constructor(private readonly redis: Cluster) {}

  abort(): void {
    this.controller.abort();
    this.controller = new AbortController();
  }

  async issue(step): Promise<void> {
    const options = { hasty: { timeoutMs: 10 }, abortable: { signal: this.controller.signal } };
    const view = this.redis.with(options[step.patience] ?? {});
    const target = step.name === 'pipeline' ? view.pipeline() : view;
    const commands = step.commands.map((command) => ({ ...command, id: ++this.lastId }));
    const calls = commands.map(({ name, keys, id }) =>
      target[name](...(name.endsWith('set') ? keys.flatMap((key) => [key, id]) : keys)),
    );
    this.unsettled++;
    const results = await (step.name === 'pipeline' ? target.settle() : Promise.allSettled(calls));
    for (const [i, result] of results.entries()) this.note(step, commands[i], result);
    this.unsettled--;
  }

  private note(step, { name, keys, id }, { value, reason }): void {
    const reply = { getset: String(id), get: keys[0], mset: 'OK', mget: keys }[name];
    if (!reason && String(value) !== String(reply)) this.wrong.push({ id, value });
    for (const key of keys) {
      const error = reason instanceof BatchError ? reason.failures.find((f) => f.key === key)?.error : reason;
      const codes = [{ hasty: 'TIMEOUT', abortable: 'ABORTED' }[step.patience]];
      if (name.endsWith('set')) {
        codes.push('CONNECTION_LOST');
        this.writes.push({
          id,
          key,
          step,
          isSingle: keys.length === 1,
          outcome: error?.outcome ?? 'applied',
        });
      }
      if (error && !(error instanceof SlotwiseError && codes.includes(error.code))) this.wrong.push(error);
    }
  }
}

async function play(steps) {
  const { cluster, nodes, redis } = await startScripted(3, { timeoutMs: PATIENT_MS });
  const servers = new RandomCluster(cluster);
  const caller = new Caller(redis);
  for (const step of steps) {
    if (step.commands) void caller.issue(step);
    else if (step.name === 'wait') await (step.ms === 0 ? nextTurn() : sleep(step.ms));
    else if (step.name === 'abort') caller.abort();
    else if (step.name === 'mishap') servers.plan(nodes[step.node], step.mishap);
    else servers[step.name](step.key, nodes[step.node]);
  }
  await sleep(10);
  servers.finishMigrations();
  try {
    await until(() => caller.unsettled === 0);
    // Anything that the client still held for these slots would go before this does.
    await redis.mget(KEYS);
    expect(redis.stats()).toMatchObject({ queuedCommands: 0, queuedBytes: 0 });
  } finally {
    await redis.close({ timeoutMs: 0 });
    await Promise.all(nodes.map((node) => node.stop()));
  }
  return { runs: servers.runs, writes: caller.writes, wrong: caller.wrong };
}

function brokenPromises({ runs, writes }): string[] {
  const broken = [];
  const places = ({ id, key }) => runs.flatMap((run, i) => (run.id === id && run.key === key ? [i] : []));
  const acknowledged = writes.filter(({ outcome }) => outcome === 'applied');
  for (const write of writes) {
    const { id, key, outcome } = write;
    const allowed = { applied: [1], 'not-applied': [0], unknown: [0, 1] }[outcome];
    const times = places(write).length;
    if (!allowed.includes(times)) broken.push(`${id} on ${key} was ${outcome}, and ran ${times} times`);
  }
  for (const first of acknowledged) {
    for (const second of acknowledged.filter(({ id, key }) => key === first.key && id > first.id)) {
      const isOrdered = (first.isSingle && second.isSingle) || first.step === second.step;
      if (isOrdered && places(second)[0] < places(first)[0])
        broken.push(`${second.id} overtook ${first.id} on ${first.key}`);
    }
  }
  return broken;
}

test.for(SEEDS)(
  'through random redirects, cuts and delays every call settles, and writes run at most once and in order (seed %i)',
  async (seed) => {
    const outcomes = new Set();
    const property = fc.asyncProperty(fc.array(step, { maxLength: 80, size: 'max' }), async (steps) => {
      const history = await play(steps);
      expect(history.wrong).toEqual([]);
      expect(brokenPromises(history)).toEqual([]);
      for (const { outcome } of history.writes) outcomes.add(outcome);
    });
    await fc.assert(property, { seed, numRuns: RUNS });
    expect(outcomes).toEqual(new Set(['applied', 'not-applied', 'unknown']));
  },
);
