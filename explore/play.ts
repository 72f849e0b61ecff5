// One run: from a plan to its history.
import { setTimeout as sleep } from 'node:timers/promises';
import { formatAddress } from '../src/base/address';
import { allowanceFor } from './checks/allowance';
import { ClientProcess } from './client-process';
import { SERVER_FAULTS } from './cluster/faults';
import { Stage } from './cluster/stage';
import { type History, now } from './history';
import { type Fault, type Plan, type ServerFault, THIN_LINK } from './plan';
import type { Programs } from './programs';

const WARM_UP_MS = 700;
const ORDER_MS = 12_000;
const MEASURE_GAP_MS = 3000;
/** A shorter run ends while its code is still being compiled, so its heap shows no trend. */
const LONG_RUN_MS = 280_000;

/** `server` is the server's program, or `undefined` for the one that `slotwise/testing` finds. */
export async function play(plan: Plan, programs: Programs, server: string | undefined): Promise<History> {
  await using stage = await Stage.start(plan, server);
  const seeds = stage.lastingSeeds;
  const isRedis6 = stage.cluster.server.version.startsWith('6.');
  const endpoints = Object.fromEntries(Array.from(stage.endpoints, ([port, { address }]) => [port, address]));
  const { seed, roundTripMs } = plan;
  const clients = new Map(
    plan.clients.map((client) => {
      const firstSeeds = client.startMs === 0 ? [formatAddress(stage.seed.address)] : seeds;
      const assignment = {
        plan: client,
        build: programs.build,
        seed,
        firstSeeds,
        seeds,
        endpoints,
        roundTripMs,
        isRedis6,
      };
      return [client.id, new ClientProcess(programs.main, assignment)];
    }),
  );
  const processes = [...clients.values()];
  try {
    const { start, end } = await direct(plan, stage, clients);
    await Promise.all(processes.map((client) => client.close()));
    const stored = await stage.readStored();
    return {
      ...{ plan, start, end, stored },
      calls: processes.flatMap(({ calls }) => calls),
      events: processes.flatMap(({ events }) => events),
      executions: stage.executions.toSorted((a, b) => a.at - b.at),
      troubles: structuredClone(stage.observer.troubles),
      tenures: stage.observer.tenures,
      shards: stage.shards.map((shard) => shard.map(({ address }) => address)),
      strangers: stage.strangers?.seeds ?? [],
    };
  } finally {
    await Promise.all(processes.map((client) => client.kill()));
  }
}

/** Warms the clients up, inflicts the faults, and leaves time to recover. */
async function direct(plan: Plan, stage: Stage, clients: Map<string, ClientProcess>) {
  const tellAll = (type: 'measure' | 'drain') =>
    Promise.all(Array.from(clients.values(), (client) => client.order({ type }, ORDER_MS)));
  const startClients = (areWarm: boolean) =>
    plan.clients
      .filter(({ startMs }) => (startMs === 0) === areWarm)
      .map(({ id, startMs }) =>
        sleep(startMs).then(() => clients.get(id)?.order({ type: 'start' }, ORDER_MS)),
      );

  await Promise.all(startClients(true));
  await sleep(WARM_UP_MS + 2 * plan.roundTripMs);
  const start = now();
  const isLong = plan.faults.some(({ atMs }) => atMs > LONG_RUN_MS);
  const measuring = setInterval(() => isLong && tellAll('measure'), MEASURE_GAP_MS);
  const inflictInTime = async (fault: Fault): Promise<unknown> => {
    await sleep(fault.atMs);
    const client = plan.clients.find(({ id }) => id === fault.client);
    if (!client) return SERVER_FAULTS[fault.kind as ServerFault](stage, fault, stage.victimOf(fault));
    await sleep(Math.max(0, start + client.startMs + WARM_UP_MS * Math.sign(client.startMs) - now()));
    return inflictOnClient(plan, stage, fault, clients.get(client.id) as ClientProcess);
  };
  // No fault may still be at work on a stage that has been taken down.
  const results = await Promise.allSettled([...startClients(false), ...plan.faults.map(inflictInTime)]);
  clearInterval(measuring);
  for (const result of results) if (result.status === 'rejected') throw result.reason;

  await stage.recover();
  await sleep(allowanceFor(plan).recoveryMs + WARM_UP_MS);
  await tellAll('drain');
  return { start, end: now() };
}

async function inflictOnClient(plan: Plan, stage: Stage, fault: Fault, client: ClientProcess): Promise<void> {
  const { kind, tag, forMs } = fault;
  if (kind === 'stop') return stage.exclusively(client, () => client.suspend(forMs));
  const surge = (): Promise<void> => client.order({ type: 'surge', fault }, forMs + ORDER_MS);
  if (kind !== 'burst' && kind !== 'upload') return surge();

  // One at a time, so that what the link can carry for it is known.
  await stage.exclusively(THIN_LINK, async () => {
    const shard = stage.shardOf(tag);
    for (const node of shard)
      await stage.cluster.shapeLink(node, { roundTripMs: plan.roundTripMs, ...THIN_LINK });
    await stage.during('congested', shard, surge);
  });
}
