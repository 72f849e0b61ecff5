import type { Socket } from 'node:net';
import { AdminNode } from '../../src/admin/cluster/admin-node';
import { waitFor } from '../../src/admin/cluster/poll';
import type { Address } from '../../src/base/address';
import { startCluster, type TestCluster, type TestNode } from '../../src/testing';
import { type Execution, now, type Trouble } from '../history';
import { BLOB_BYTES, FIRST_TOKEN, HASH, keysOf, logsOf, TAGS, tokensIn } from '../keys';
import type { Fault, Plan } from '../plan';
import { Forwarder } from './forwarder';
import { monitor } from './monitor';
import { Observer } from './observer';

const NODE_TIMEOUT_MS = 1500;
export const RECOVERY_MS = 30_000;

const CONFIG = {
  // Only processes die, so the file need not be synced.
  appendonly: 'yes',
  appendfsync: 'no',
  'repl-diskless-sync': 'yes',
  'client-output-buffer-limit': 'normal 4mb 0 0',
};

export async function until(goal: string, condition: () => unknown, timeoutMs = RECOVERY_MS): Promise<void> {
  await waitFor(goal, async () => ((await condition()) ? undefined : 'it did not come'), timeoutMs);
}

/** The servers of one run, and the record of what they did and suffered. */
export class Stage {
  readonly executions: Execution[] = [];
  /** Two nodes each, whichever is the primary. */
  readonly shards: TestNode[][] = [];
  observer!: Observer;
  /** The only seed of the clients that start warm. */
  seed!: Forwarder;
  behindSeed!: TestNode;
  /** By each node's port, its shard's one address, if the plan has those. */
  readonly endpoints = new Map<number, Forwarder>();
  private readonly ports = new Map<TestNode, number>();
  private readonly monitors = new Map<TestNode, Socket>();
  private readonly taken = new Set<unknown>();

  private constructor(
    readonly cluster: TestCluster,
    /** Another cluster, if a fault needs one. */
    readonly strangers: TestCluster | undefined,
  ) {}

  static async start(plan: Plan, server: string | undefined): Promise<Stage> {
    const config = { ...CONFIG, 'cluster-require-full-coverage': plan.fullCoverage ? 'yes' : 'no' };
    const needsStrangers = plan.faults.some(({ kind }) => kind.startsWith('reused'));
    const stage = new Stage(
      ...(await Promise.all([
        startCluster({ server, replicas: 1, proxy: true, nodeTimeoutMs: NODE_TIMEOUT_MS, config }),
        needsStrangers ? startCluster({ server, primaries: 1 }) : undefined,
      ])),
    );
    await stage.prepare(plan).catch(async (error) => {
      await stage[Symbol.asyncDispose]();
      throw error;
    });
    return stage;
  }

  /**
   * The first replicas, whose addresses are never reused: a new client rightly joins the cluster of whichever
   * seed answers first.
   */
  get lastingSeeds(): string[] {
    return this.shards.map(([, replica]) => (replica as TestNode).address);
  }

  /** The server's own address, behind its relay. */
  direct(node: TestNode): Address {
    return { host: node.host, port: this.ports.get(node) as number };
  }

  /** A connection for commands that would hold up `node.call`. */
  connect(node: TestNode): AdminNode {
    return new AdminNode(node.id, this.direct(node), {});
  }

  async monitor(node: TestNode): Promise<void> {
    this.monitors.set(
      node,
      await monitor(node.address, this.direct(node), this.cluster.seeds, this.executions),
    );
  }

  /** The shard that has the tag, or one that many places on. */
  shardOf(tag: string, offset = 0): TestNode[] {
    const owner = this.observer.ownerOf(tag);
    const index = this.shards.findIndex((shard) => shard.some(({ address }) => address === owner));
    return this.shards[(index + offset) % this.shards.length] as TestNode[];
  }

  rolesIn(shard: TestNode[]): { primary: TestNode; replica: TestNode } {
    const [first, second] = shard as [TestNode, TestNode];
    const isSwapped = this.observer.primaryAmong([first.address, second.address]) === second.address;
    return isSwapped ? { primary: second, replica: first } : { primary: first, replica: second };
  }

  victimOf({ tag, node }: Fault): TestNode {
    return this.rolesIn(this.shardOf(tag, node === 'target' ? 1 : 0))[node === 'replica' ? node : 'primary'];
  }

  /** Notes a trouble that lasts as long as `work`. */
  async during(
    kind: Trouble['kind'],
    nodes: TestNode[],
    work: () => Promise<unknown>,
    slot?: Pick<Trouble, 'tag' | 'stayed'>,
  ): Promise<void> {
    const trouble = {
      kind,
      nodes: nodes.map(({ address }) => address),
      from: now(),
      until: Infinity,
      ...slot,
    };
    this.observer.troubles.push(trouble);
    await work().finally(() => {
      trouble.until = now();
    });
  }

  /** Does nothing if another fault has the same thing in hand. */
  async exclusively(thing: unknown, work: () => Promise<unknown>): Promise<void> {
    if (this.taken.has(thing)) return;
    this.taken.add(thing);
    await work().finally(() => this.taken.delete(thing));
  }

  async recover(): Promise<void> {
    await until('the cluster to recover', () => TAGS.every((tag) => this.observer.isSettled(tag)));
  }

  async readStored(): Promise<Record<string, string[]>> {
    const stored: Record<string, string[]> = {};
    await this.recover();
    for (const tag of TAGS) {
      const { primary } = this.rolesIn(this.shardOf(tag));
      const keys = keysOf(tag);
      for (const log of logsOf(keys)) stored[log] = tokensIn(String(await primary.call('GET', log)));
      stored[keys.queue] = (await primary.call('LRANGE', keys.queue, 0, -1)) as string[];
    }
    for (const [{ address }, socket] of this.monitors)
      if (socket.closed) throw new Error(`The monitor of ${address} was disconnected.`);
    return stored;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.observer?.stop();
    for (const forwarder of [this.seed, ...this.endpoints.values()]) forwarder?.[Symbol.dispose]();
    await Promise.all([this.cluster.stop(), this.strangers?.stop()]);
  }

  private async prepare({ roundTripMs, viaEndpoints }: Plan): Promise<void> {
    const { cluster } = this;
    for (const node of [...cluster.nodes, ...(this.strangers?.nodes ?? [])]) {
      this.ports.set(node, Number(((await node.call('CONFIG', 'GET', 'port')) as string[])[1]));
      await this.monitor(node);
    }
    for (const primary of await cluster.primaries())
      this.shards.push([primary, ...(await cluster.replicasOf(primary))]);
    await Promise.all(TAGS.map(async (tag) => fill(await cluster.ownerOf(tag), tag)));
    if (roundTripMs > 0) for (const node of cluster.nodes) await cluster.shapeLink(node, { roundTripMs });
    this.behindSeed = cluster.nodes[0] as TestNode;
    this.seed = await Forwarder.to(() => this.behindSeed);
    this.observer = new Observer(new Map(cluster.nodes.map((node) => [node.address, this.connect(node)])));
    await this.recover();
    for (const shard of viaEndpoints ? this.shards : []) {
      const endpoint = await Forwarder.to(() => this.rolesIn(shard).primary);
      for (const { port } of shard) this.endpoints.set(port, endpoint);
    }
  }
}

async function fill(primary: TestNode, tag: string): Promise<void> {
  const keys = keysOf(tag);
  await primary.call('MSET', ...logsOf(keys).flatMap((log) => [log, FIRST_TOKEN]));
  await primary.call('MSET', keys.constant, keys.constant, keys.debit, 0, keys.credit, 0);
  await primary.call('SET', keys.blob, 'x'.repeat(BLOB_BYTES));
  await primary.call('RPUSH', keys.ring, 'item');
  await primary.call('HSET', keys.hash, ...Object.entries(HASH).flat());
  await primary.call('WAIT', 1, RECOVERY_MS);
}
