// Each fault strikes a primary, and leaves the cluster with as many nodes as it had, all running.
import { link, mkdtemp, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { MoveOptions, TestCluster, TestNode } from '../../src/testing';
import { momentOf, readAppendOnlyLog } from '../faults/incidents';
import type { Random } from './random';

export interface Scene {
  readonly cluster: TestCluster;
  readonly random: Random;
  /** The writes that were in a primary's own log when it was lost, or that it ran on waking, by name. */
  readonly ranOnLostPrimary: Set<string>;
}

type Fault = (scene: Scene, primary: TestNode) => Promise<unknown>;

const SLOTS_MOVED = 400;
/** A primary that has been replaced may come back before the client knows of that, or after. */
const LATENESS_MS = [0, 100, 500, 1000];

function moveSomeSlots({ cluster, random }: Scene, to: TestNode): Promise<void> {
  const first = random.below(16_384 - SLOTS_MOVED);
  const slots = Array.from({ length: SLOTS_MOVED }, (_, i) => first + i);
  const isAtomic = random.below(2) === 0 && cluster.server.atomicMigration;
  const options: MoveOptions = isAtomic ? { method: 'atomic' } : { method: 'keys', pauseMs: 20 };
  return cluster.moveSlots(slots, to, options);
}

async function replicaOf({ cluster }: Scene, primary: TestNode): Promise<TestNode> {
  return (await cluster.replicasOf(primary))[0] as TestNode;
}

/**
 * Gives a function that reads the primary's log as it then stands. A primary that wakes runs what it had been
 * sent before it learns that it has been replaced, and then deletes its log. Second names keep the files.
 */
async function keepLog(primary: TestNode): Promise<() => Promise<Set<string>>> {
  const [, folder] = (await primary.call('CONFIG', 'GET', 'dir')) as [string, string];
  const logs = (await readdir(folder, { recursive: true })).filter((name) => name.endsWith('.aof'));
  const kept = await mkdtemp(`${folder}-log-`);
  await Promise.all(logs.map((name, i) => link(join(folder, name), join(kept, `${i}.aof`))));
  return () => readAppendOnlyLog(kept).finally(() => rm(kept, { recursive: true }));
}

/** The primary comes back after `downMs` or, with none, once its replica has taken its place. */
function losing(how: 'kill' | 'freeze', downMs?: number): Fault {
  return async (scene, primary) => {
    const { cluster, random, ranOnLostPrimary } = scene;
    const replica = await replicaOf(scene, primary);
    const readLog = await keepLog(primary);
    const isPromoted = async () => ((await replica.call('ROLE')) as unknown[])[0] === 'master';
    await cluster[how](primary);
    if (downMs === undefined) await momentOf('the promotion', isPromoted);
    await sleep(downMs ?? random.draw([...LATENESS_MS]));
    await cluster[how === 'kill' ? 'restart' : 'thaw'](primary);
    await cluster.healthy();
    for (const name of await readLog()) ranOnLostPrimary.add(name);
  };
}

const faults: Record<string, Fault> = {
  reshard: moveSomeSlots,
  failover: async (scene, primary) => scene.cluster.failover(await replicaOf(scene, primary)),
  'kill, replaced': losing('kill'),
  'kill, restarted': losing('kill', 200),
  'freeze, replaced': losing('freeze'),
  'freeze, thawed': losing('freeze', 900),
  'cut connections': ({ cluster }, primary) => cluster.cutConnections(primary),
  'add and remove a node': async (scene) => {
    const newcomer = await scene.cluster.addNode();
    await moveSomeSlots(scene, newcomer);
    await scene.cluster.removeNode(newcomer, { method: 'keys' });
  },
};

/** Faults without end, in shuffled rounds so that each kind comes as often as the others. */
export function* dealFaults(scene: Scene): Generator<[name: string, inflict: () => Promise<void>]> {
  const { cluster, random } = scene;
  for (;;) {
    const deck = Object.entries(faults);
    while (deck.length > 0) {
      const [name, fault] = random.draw(deck);
      const inflict = async (): Promise<void> => {
        await fault(scene, random.draw(await cluster.primaries()));
        await cluster.healthy();
      };
      yield [name, inflict];
    }
  }
}
