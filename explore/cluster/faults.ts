// Each fault undoes itself, and notes the trouble that it made. One that another fault makes impossible does nothing.
import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { TestNode } from '../../src/testing';
import type { TroubleKind } from '../history';
import { SLOW_SCRIPT } from '../keys';
import type { Fault, ServerFault } from '../plan';
import { Forwarder } from './forwarder';
import { migrateAtomically, migrateByKeys, succeeds } from './migrations';
import { type Stage, until } from './stage';

type Inflict = (stage: Stage, fault: Fault, victim: TestNode) => Promise<unknown>;

/** A server drops an attempt at a planned failover after this long. */
const FAILOVER_MS = 5000;
const BUSY_AFTER_MS = 100;

function kill(stage: Stage, node: TestNode, whileDown: () => Promise<unknown>): Promise<void> {
  return stage.exclusively(node, () =>
    stage.during('killed', [node], async () => {
      await stage.cluster.kill(node);
      await whileDown();
      await stage.cluster.restart(node);
      await stage.monitor(node);
    }),
  );
}

/** A server that is killed meanwhile comes back with the usual value by itself. */
async function withSetting(node: TestNode, name: string, value: number, work: () => Promise<unknown>) {
  const usual = await node.call('CONFIG', 'GET', name).catch(() => undefined);
  if (!Array.isArray(usual) || !(await succeeds(node.call('CONFIG', 'SET', name, value)))) return;
  await work();
  await until(`${name} to be restored`, () => succeeds(node.call('CONFIG', 'SET', name, String(usual[1]))));
}

function partition(from: 'peers' | 'clients' | 'all', ...kinds: [TroubleKind, TroubleKind?]): Inflict {
  return (stage, { forMs }, node) =>
    stage.exclusively(`partition ${node.id}`, async () => {
      const cutOff = (async () => {
        const partition = await stage.cluster.partition([node], { from });
        await sleep(forMs);
        await partition.heal();
      })();
      await Promise.all(kinds.map((kind) => kind && stage.during(kind, [node], () => cutOff)));
    });
}

const strangerOf = ({ strangers }: Stage): TestNode => strangers?.nodes[0] as TestNode;

export const SERVER_FAULTS: Record<ServerFault, Inflict> = {
  migration: migrateByKeys,
  'atomic migration': migrateAtomically,

  failover(stage, { tag, node }) {
    const shard = stage.shardOf(tag, node === 'target' ? 1 : 0);
    const { primary, replica } = stage.rolesIn(shard);
    const isPromoted = (): boolean => stage.rolesIn(shard).primary === replica;
    return stage.exclusively(shard, () =>
      stage.during('failover', shard, async () => {
        if (!(await succeeds(replica.call('CLUSTER', 'FAILOVER')))) return;
        if (!(await succeeds(until('the promotion', isPromoted, FAILOVER_MS)))) return;
        // Redis 6.2 would keep the old primary paused for ten seconds.
        await succeeds(
          until('the demotion', async () => String(await primary.call('ROLE')).startsWith('slave')),
        );
        await succeeds(primary.call('CLIENT', 'UNPAUSE'));
      }),
    );
  },

  kill: (stage, { forMs }, node) => kill(stage, node, () => sleep(forMs)),

  freeze: (stage, { forMs }, node) =>
    stage.exclusively(node, () =>
      stage.during('frozen', [node], async () => {
        await stage.cluster.freeze(node);
        await sleep(forMs);
        await stage.cluster.thaw(node);
      }),
    ),

  'partition from peers': partition('peers', 'isolated'),
  'partition from clients': partition('clients', 'unreachable'),
  'partition from all': partition('all', 'isolated', 'unreachable'),

  cut: (stage, { forMs }, node) =>
    stage.during('cut', [node], () => succeeds(stage.cluster.cutConnections(node, { afterMs: forMs / 15 }))),

  silence: (stage, _, node) => stage.during('silenced', [node], () => stage.cluster.silenceConnections(node)),

  busy: (stage, { forMs }, node) =>
    stage.exclusively('busy', () =>
      withSetting(node, 'lua-time-limit', BUSY_AFTER_MS, async () => {
        const server = stage.connect(node);
        await succeeds(server.call('EVAL', SLOW_SCRIPT, 0, forMs, 'busy'));
        server.disconnect();
      }),
    ),

  pause: (stage, { forMs }, node) =>
    stage.during('paused', [node], () =>
      succeeds(node.call('CLIENT', 'PAUSE', forMs, 'WRITE').then(() => sleep(forMs))),
    ),

  full: (stage, { forMs }, node) =>
    stage.exclusively('full', () =>
      stage.during('full', [node], () => withSetting(node, 'maxmemory', 1, () => sleep(forMs))),
    ),

  'empty replica': (stage, { tag, forMs }) =>
    stage.exclusively('empty replica', async () => {
      const { primary, replica } = stage.rolesIn(stage.shardOf(tag));
      const setting = await replica.call('CONFIG', 'GET', 'dir').catch(() => undefined);
      if (!Array.isArray(setting)) return;
      await withSetting(primary, 'repl-diskless-sync-delay', Math.ceil(forMs / 1000), async () => {
        await kill(stage, replica, () => removeData(String(setting[1])));
        await sleep(forMs);
      });
    }),

  // The clients' connections through the seed end, as they would when its server is taken away.
  'reused seed': (stage) =>
    stage.during('cut', stage.cluster.nodes.slice(0, 1), async () => {
      stage.behindSeed = strangerOf(stage);
      stage.seed.hangUp();
    }),

  'reused address': (stage, { forMs }, node) =>
    kill(stage, node, async () => {
      const isSeed = stage.lastingSeeds.includes(node.address);
      using _ = isSeed ? undefined : await Forwarder.to(() => strangerOf(stage), node.port);
      await sleep(forMs);
    }),
};

async function removeData(folder: string): Promise<void> {
  const names = (await readdir(folder)).filter((name) => /^appendonly|\.rdb$/.test(name));
  await Promise.all(names.map((name) => rm(join(folder, name), { recursive: true })));
}
