import { setTimeout as sleep } from 'node:timers/promises';
import { startCluster } from '../../src/testing';
import type { ClientName } from '../clients';
import { readVersion } from '../servers';
import { readLists } from './audit';
import { type Fault, type FaultName, faults } from './faults';
import { PusherProcess } from './pusher-process';
import { type Tally, tally } from './tally';
import { prefixOf } from './writes';

export interface Trial {
  readonly fault: FaultName;
  readonly server: string;
  /** Empty where the server cannot stage the fault. */
  readonly tallies: Tally[];
}

const LEAD_IN_MS = 1500;
/** How long the load goes on once the servers are well, and so how long a client has to recover. */
const TAIL_MS = { outage: 5000, otherwise: 1000 };

/** Puts the clients through one fault together, on a new cluster, each on its own lists. */
export async function runTrial(name: FaultName, clients: ClientName[]): Promise<Trial> {
  const fault: Fault = faults[name];
  await using cluster = await startCluster(fault.cluster);
  const trial: Trial = { fault: name, server: await readVersion(cluster), tallies: [] };
  if (fault.needsAtomicMigration && !cluster.server.atomicMigration) return trial;

  const pushers = clients.map((client) => new PusherProcess(client, cluster.seeds));
  try {
    await Promise.all(pushers.map((pusher) => pusher.started()));
    await sleep(LEAD_IN_MS);
    const incident = await fault.inflict(cluster);
    await sleep(incident.outages ? TAIL_MS.outage : TAIL_MS.otherwise);
    await Promise.all(pushers.map((pusher) => pusher.drain()));
    for (const pusher of pushers) {
      trial.tallies.push(tally(pusher, await readLists(cluster, prefixOf(pusher.client)), incident));
    }
    return trial;
  } finally {
    await Promise.all(pushers.map((pusher) => pusher.stop()));
  }
}
