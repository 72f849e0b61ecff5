import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { Cluster, type ClusterOptions, keySlot, type Seeds } from '../../src';
import { type StartOptions, startCluster, type TestCluster, type TestNode } from '../../src/testing';

/** Starts one cluster for the whole file, and hands it over before the first test. */
export function shareCluster(receive: (cluster: TestCluster) => void, options?: StartOptions): void {
  let cluster: TestCluster | undefined;
  beforeAll(async () => {
    cluster = await startCluster(options);
    receive(cluster);
  });
  afterAll(() => cluster?.stop());
}

/** A cluster that stops when the test ends. */
export async function ownCluster(options: StartOptions): Promise<TestCluster> {
  const cluster = await startCluster(options);
  onTestFinished(() => cluster.stop());
  return cluster;
}

/** A client that is closed when the test ends. */
export function open(seeds: Seeds, options?: ClusterOptions) {
  const redis = new Cluster(seeds, { timeoutMs: 10_000, ...options });
  onTestFinished(() => redis.close({ timeoutMs: 0 }));
  return redis;
}

/** As `open`, with the map loaded and a connection to every node. */
export async function connect(cluster: { seeds: string[] }, options?: ClusterOptions) {
  const redis = open(cluster.seeds, options);
  const nodes = await redis.with({ timeoutMs: 10_000 }).nodes();
  await Promise.all(nodes.map((node) => node.call('PING')));
  return redis;
}

export const numbered = (prefix: string, count: number) =>
  Array.from({ length: count }, (_, i) => `${prefix}:${i}`);

/** Keys with no hash tag that share a slot by chance. */
export function keysSharingASlot(prefix: string, count: number): string[] {
  const keys = [prefix];
  const slot = keySlot(prefix);
  for (let i = 0; keys.length < count; i++)
    if (keySlot(`${prefix}:${i}`) === slot) keys.push(`${prefix}:${i}`);
  return keys;
}

/** The key's owner, and another primary. */
export async function endsOfAMove(cluster: TestCluster, key: string) {
  const source = await cluster.ownerOf(key);
  const target = (await cluster.primaries()).find((node) => node !== source) as TestNode;
  return { slot: keySlot(key), source, target };
}

/** Leaves the key's slot half migrated, until `release` or the end of the test. */
export async function holdSlotOf(cluster: TestCluster, key: string, move: string[]) {
  const ends = await endsOfAMove(cluster, key);
  const { release } = await cluster.holdSlot(ends.slot, ends.target, { move });
  onTestFinished(release);
  return { ...ends, release };
}

/** A planned failover, after which Redis 6.2 would keep the old primary paused for ten seconds. */
export async function failOverAndResume(cluster: TestCluster, replica: TestNode): Promise<void> {
  await cluster.failover(replica);
  for (const node of await cluster.replicasOf(replica)) await node.call('CLIENT', 'UNPAUSE');
}

/** A number from a node's `INFO`, by the text that leads up to it; 0 if it is not there. */
export async function infoCount(node: TestNode, label: string): Promise<number> {
  const [, rest = '0'] = String(await node.call('INFO', 'everything')).split(`\n${label}`);
  return Number.parseInt(rest, 10);
}

/** How many times the nodes have run a command since `resetCounts`. Refused calls do not count. */
export async function timesRun(nodes: TestNode[], command: string): Promise<number> {
  const counts = await Promise.all(nodes.map((node) => infoCount(node, `cmdstat_${command}:calls=`)));
  return counts.reduce((sum, count) => sum + count, 0);
}

export const resetCounts = (cluster: TestCluster) =>
  Promise.all(cluster.nodes.map((node) => node.call('CONFIG', 'RESETSTAT')));

/** The lines of `CLIENT LIST` for the connections with this name. */
export async function connectionsNamed(nodes: TestNode[], name: string): Promise<string[]> {
  const lists = await Promise.all(nodes.map((node) => node.call('CLIENT', 'LIST')));
  return lists.flatMap((list) => String(list).split('\n')).filter((line) => line.includes(` name=${name} `));
}

/** Lua that keeps the server busy for `ARGV[1]` ms, and returns 1. It counts CPU time, since `TIME` may stand still in a script. */
export const SPIN = `
  local function ms()
    local system, user = string.match(redis.call('INFO', 'cpu'), 'used_cpu_sys:(%S+)%s+used_cpu_user:(%S+)')
    return (system + user) * 1000
  end
  local finish = ms() + ARGV[1]
  while ms() < finish do end
  return 1`;
