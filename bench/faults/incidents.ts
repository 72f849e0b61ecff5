// The faults themselves. Each resolves, once the servers have recovered, to what it knows of the damage.
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import keySlot from 'cluster-key-slot';
import type { MoveOptions, TestCluster, TestNode } from '../../src/testing';
import { whileResharding } from '../conditions';
import { range } from '../tasks/entries';
import { writeName } from './audit';
import { keyOf, LISTS, now } from './writes';

/** A span in which one shard's lists could not be written, or their replies were lost. */
export interface Outage {
  readonly lists: Set<number>;
  readonly from: number;
  readonly until: number;
}

export interface Incident {
  readonly cuts?: Outage[];
  /** Each lasts until a promotion, or until the cluster was up. */
  readonly outages?: Outage[];
  /** The writes that a lost primary had run, by name. */
  readonly ranOnLostPrimary?: Set<string>;
}

const MOVED_SLOTS = 2000;
const HALF_MIGRATED_MS = 1500;
const CUT_MS = 30;
const GAP_MS = 300;
const DOWN_MS = 3000;
const POLL_MS = 5;
const LONGEST_OUTAGE_MS = 60_000;

/** The lists of each primary. */
type Shards = [TestNode, Set<number>][];

async function readShards(cluster: TestCluster): Promise<Shards> {
  const shards = new Map<TestNode, Set<number>>();
  for (let list = 0; list < LISTS; list++) {
    const owner = await cluster.ownerOf(keyOf('any', list));
    shards.set(owner, (shards.get(owner) ?? new Set<number>()).add(list));
  }
  return [...shards];
}

/** The last moment at which `condition` is known to have been false, so that no recovery is understated. */
export async function momentOf(event: string, condition: () => Promise<boolean>): Promise<number> {
  const start = now();
  for (let lastFalse = start; lastFalse - start < LONGEST_OUTAGE_MS; await sleep(POLL_MS)) {
    const askedAt = now();
    if (await condition()) return lastFalse;
    lastFalse = askedAt;
  }
  throw new Error(`Waited ${LONGEST_OUTAGE_MS} ms for ${event}`);
}

/** A server appends a write to this log before it replies, and logs a script as the commands that it ran. */
export async function readAppendOnlyLog(folder: string): Promise<Set<string>> {
  const files = (await readdir(folder, { recursive: true })).filter((name) => name.endsWith('.aof'));
  const texts = await Promise.all(files.map((name) => readFile(join(folder, name), 'latin1')));
  const pushes = texts.join('').matchAll(/\nRPUSH\r\n\$\d+\r\n(.+)\r\n\$\d+\r\n(\d+)\r\n/gi);
  return new Set(Array.from(pushes, ([, key = '', number = '']) => writeName(key, number)));
}

export async function reshard(cluster: TestCluster, options: MoveOptions): Promise<Incident> {
  await cluster.moveSlots(range(MOVED_SLOTS), await cluster.ownerOf(16_383), options);
  await cluster.rebalance(options);
  const newcomer = await cluster.addNode();
  await cluster.rebalance(options);
  await cluster.removeNode(newcomer, options);
  return {};
}

async function cutInTurn(cluster: TestCluster, shards: Shards, rounds: number): Promise<Incident> {
  const cuts: Outage[] = [];
  for (let round = 0; round < rounds; round++) {
    for (const [node, lists] of shards) {
      const from = now();
      await cluster.cutConnections(node, { afterMs: CUT_MS });
      cuts.push({ lists, from, until: now() });
      await sleep(GAP_MS);
    }
  }
  return { cuts };
}

export async function cutConnections(cluster: TestCluster, rounds: number): Promise<Incident> {
  return cutInTurn(cluster, await readShards(cluster), rounds);
}

/** The slots move in one long step, so that most cuts fall while they are half migrated. */
export async function cutWhileResharding(cluster: TestCluster, rounds: number): Promise<Incident> {
  const shards = await readShards(cluster);
  // A write to a moving list is redirected, so it can be on more than its first owner's connection.
  const moving = range(LISTS).filter((list) => keySlot(keyOf('any', list)) < MOVED_SLOTS);
  for (const [, lists] of shards) for (const list of moving) lists.add(list);
  return whileResharding(cluster, cutInTurn(cluster, shards, rounds), {
    slots: MOVED_SLOTS,
    slotsPerStep: MOVED_SLOTS,
    pauseMs: HALF_MIGRATED_MS,
  });
}

export async function failOver(cluster: TestCluster, rounds: number): Promise<Incident> {
  for (let round = 0; round < rounds; round++) {
    for (const primary of await cluster.primaries()) {
      const [replica] = await cluster.replicasOf(primary);
      await cluster.failover(replica as TestNode);
      await sleep(GAP_MS);
    }
  }
  return {};
}

/** The primary never comes back, so a client recovers only by finding its successor. */
export async function losePrimary(cluster: TestCluster, how: 'kill' | 'freeze'): Promise<Incident> {
  const [primary, lists] = (await readShards(cluster))[0] as [TestNode, Set<number>];
  const [replica] = (await cluster.replicasOf(primary)) as [TestNode];
  const [, folder] = (await primary.call('CONFIG', 'GET', 'dir')) as [string, string];
  await cluster[how](primary);
  const from = now();
  const ranOnLostPrimary = await readAppendOnlyLog(folder);
  const isPromoted = async () => ((await replica.call('ROLE')) as unknown[])[0] === 'master';
  const until = await momentOf('the promotion', isPromoted);
  return { outages: [{ lists, from, until }], ranOnLostPrimary };
}

export async function restartAll(cluster: TestCluster): Promise<Incident> {
  const shards = await readShards(cluster);
  await Promise.all(cluster.nodes.map((node) => cluster.kill(node)));
  const from = now();
  await sleep(DOWN_MS);
  await Promise.all(cluster.nodes.map((node) => cluster.restart(node)));
  const until = await momentOf('the cluster to be up', async () => {
    const infos = await Promise.all(cluster.nodes.map((node) => node.call('CLUSTER', 'INFO')));
    return infos.every((info) => String(info).includes('cluster_state:ok'));
  });
  return { outages: shards.map(([, lists]) => ({ lists, from, until })) };
}
