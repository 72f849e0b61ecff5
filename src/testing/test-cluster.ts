import { setTimeout as sleep } from 'node:timers/promises';
import type { AdminNode } from '../admin/cluster/admin-node';
import { awaitAgreement } from '../admin/cluster/agreement';
import { failover } from '../admin/cluster/failover';
import { awaitHealth } from '../admin/cluster/health';
import { countInSlot, keysInSlot } from '../admin/cluster/keyspace';
import { createCluster, forgetNode, joinNode } from '../admin/cluster/membership';
import { newestClaim, readNodeLists } from '../admin/cluster/node-lists';
import { identifyServer, type ServerKind } from '../admin/cluster/server-kind';
import type { MoveOptions } from '../admin/reshard/reshard';
import { invalidArgument, quoteKeys, SlotwiseError } from '../base/errors';
import { checkOptions } from '../base/validate';
import { keySlot, SLOT_COUNT } from '../protocol/slot';
import type { NodeEntry } from '../topology/cluster-nodes';
import { isSlot } from '../topology/cluster-slots';
import type { ClientTls } from './certificates';
import { LocalNode, type TestNode } from './local-node';
import { moveSlots, openSlot, rebalance } from './moves';
import { createTemplate, type NodeTemplate, urlOf } from './node-template';
import {
  keyList,
  type LinkShape,
  MOVE_CHECKS,
  milliseconds,
  PARTITION_CHECKS,
  type PartitionOptions,
  SHAPE_CHECKS,
  START_CHECKS,
  type StartOptions,
} from './options';
import type { Partition } from './partitions';
import type { Relay } from './relay';

export interface HeldSlot {
  /** Moves the remaining keys and hands the slot over. May be called twice. */
  release(): Promise<void>;
}

const DEFAULT_CUT_MS = 50;
const DEPARTURE_MS = 1000;

/** Starts real servers on free loopback ports, and resolves once they are a healthy cluster. */
export async function startCluster(options: StartOptions = {}): Promise<TestCluster> {
  checkOptions(options, START_CHECKS);
  const { primaries = 3, replicas = 0 } = options;
  const template = await createTemplate(options, true);
  const launches = Array.from({ length: primaries * (1 + replicas) }, () => LocalNode.launch(template));
  try {
    const nodes = await Promise.all(launches);
    const adminNodes = nodes.map(({ adminNode }) => adminNode);
    const spare = adminNodes.splice(primaries);
    await createCluster(adminNodes.map((primary) => ({ primary, replicas: spare.splice(0, replicas) })));
    return new TestCluster(template, nodes, await identifyServer(adminNodes[0] as AdminNode));
  } catch (error) {
    await template.workspace.close();
    await Promise.allSettled(launches.map(async (launch) => (await launch).kill()));
    throw error;
  }
}

export class TestCluster {
  readonly server: ServerKind;
  private readonly template: NodeTemplate;
  private localNodes: LocalNode[];
  private lastChange: Promise<unknown> = Promise.resolve();

  /** @internal */
  constructor(template: NodeTemplate, localNodes: LocalNode[], server: ServerKind) {
    this.template = template;
    this.localNodes = localNodes;
    this.server = server;
  }

  /** The first primaries, their replicas, then added nodes. Killed nodes stay; removed ones do not. */
  get nodes(): TestNode[] {
    return [...this.localNodes];
  }

  get seeds(): string[] {
    return this.localNodes.map(({ address }) => address);
  }

  /** The first node's URL, with the password if there is one. */
  get url(): string {
    return urlOf(this.template, this.seeds[0] as string);
  }

  /** The `tls` option for a client, if the cluster speaks TLS. */
  get tls(): ClientTls | undefined {
    return this.template.certificates?.client;
  }

  /** The running primaries, with or without slots. */
  async primaries(): Promise<TestNode[]> {
    return this.select(({ primaryId }) => primaryId === undefined);
  }

  async replicasOf(node: TestNode): Promise<TestNode[]> {
    const { id } = this.own(node);
    return this.select(({ primaryId }) => primaryId === id);
  }

  /** A number is taken as a slot. A dead primary is the owner until it has been replaced. */
  async ownerOf(slotOrKey: number | string | Uint8Array): Promise<TestNode> {
    const slot = typeof slotOrKey === 'number' ? slotOrKey : keySlot(slotOrKey);
    requireSlot(slot);
    const everySide = this.runningNodes().map(({ adminNode }) => adminNode);
    const newest = newestClaim(await readNodeLists(everySide), slot);
    const owner = this.localNodes.find(({ id }) => id === newest?.id);
    if (owner) return owner;
    throw new SlotwiseError('CLUSTER_STATE', `No node owns slot ${slot}.`, { outcome: 'not-applied' });
  }

  async moveSlots(slots: readonly number[], to: TestNode, options: MoveOptions = {}): Promise<void> {
    if (!Array.isArray(slots)) throw invalidArgument('The slots must be an array.');
    for (const slot of slots) requireSlot(slot);
    checkOptions(options, MOVE_CHECKS);
    const adminNode = this.participant(to);
    await this.inTurn(() => moveSlots(this.adminNodes(), slots, adminNode, options));
  }

  /** Leaves a slot half migrated, with the keys in `move` (by default half of them) already on `to`. */
  async holdSlot(
    slot: number,
    to: TestNode,
    options: { move?: readonly (string | Uint8Array)[] | undefined } = {},
  ): Promise<HeldSlot> {
    requireSlot(slot);
    checkOptions(options, { move: keyList });
    const strays = options.move?.filter((key) => keySlot(key) !== slot) ?? [];
    if (strays.length > 0) throw invalidArgument(`Slot ${slot} is not the slot of ${quoteKeys(strays)}.`);
    const adminNode = this.participant(to);

    return this.inTurn(async () => {
      const { source, migration } = await openSlot(this.adminNodes(), slot, adminNode);
      const count = await countInSlot(source, slot);
      await migration.moveKeys(options.move ?? (await keysInSlot(source, slot, Math.ceil(count / 2))));
      let released: Promise<void> | undefined;
      const finish = async (): Promise<void> => {
        await migration.moveAllKeys();
        await migration.finish();
        await awaitAgreement(this.adminNodes());
      };
      return { release: () => (released ??= this.inTurn(finish)) };
    });
  }

  /** Adds a replica, or else a primary that owns no slots. */
  async addNode(options: { replicaOf?: TestNode | undefined } = {}): Promise<TestNode> {
    const { replicaOf } = checkOptions<{ replicaOf: LocalNode }>(options, {
      replicaOf: (node) => this.own(node),
    });
    const primary = replicaOf && this.participant(replicaOf);
    const node = await LocalNode.launch(this.template);
    try {
      return await this.inTurn(async () => {
        await joinNode(this.adminNodes(), node.adminNode, primary);
        this.localNodes.push(node);
        return node;
      });
    } catch (error) {
      await node.kill();
      throw error;
    }
  }

  /** Evens out the slots over the running primaries. */
  async rebalance(options: MoveOptions = {}): Promise<void> {
    checkOptions(options, MOVE_CHECKS);
    await this.inTurn(() => rebalance(this.adminNodes(), options));
  }

  /** Moves the node's slots and replicas to other primaries, has the cluster forget it, and stops it. */
  async removeNode(node: TestNode, options: MoveOptions = {}): Promise<void> {
    checkOptions(options, MOVE_CHECKS);
    const leaver = this.own(node);
    await this.inTurn(async () => {
      const owners = await this.select(({ ranges }) => ranges.length > 0);
      if (owners.includes(leaver)) await rebalance(this.adminNodes(), options, leaver.adminNode);
      await forgetNode(this.adminNodes(), leaver.adminNode);
      this.localNodes = this.localNodes.filter((other) => other !== leaver);
      // Clients send to it until their maps are refreshed, and stopping it would lose what is on the wire.
      if (owners.includes(leaver)) await sleep(DEPARTURE_MS);
      await leaver.shutDown();
    });
  }

  /** A planned failover, which loses no write. */
  async failover(replica: TestNode): Promise<void> {
    await failover(this.adminNodes(), this.participant(replica));
  }

  async kill(node: TestNode): Promise<void> {
    await this.own(node).kill();
  }

  /** Resolves once the server listens again, on the same ports and files. `healthy` waits for the rest. */
  async restart(node: TestNode): Promise<void> {
    await this.own(node).restart();
  }

  /** Suspends the process. Its connections stay open, and new ones are accepted but not answered. */
  async freeze(node: TestNode): Promise<void> {
    await this.own(node).freeze();
  }

  async thaw(node: TestNode): Promise<void> {
    this.own(node).thaw();
  }

  /** Waits until the running nodes agree, say `cluster_state:ok`, and have replaced any lost primary. */
  async healthy(options: { timeoutMs?: number | undefined } = {}): Promise<void> {
    checkOptions(options, { timeoutMs: milliseconds });
    await awaitHealth(this.adminNodes(), options.timeoutMs);
  }

  /** Requests of the next `afterMs` run but get no reply; then the clients' connections close. */
  async cutConnections(node: TestNode, options: { afterMs?: number | undefined } = {}): Promise<void> {
    checkOptions(options, { afterMs: milliseconds });
    await this.own(node).cut(options.afterMs ?? DEFAULT_CUT_MS);
  }

  /** Clients' open connections stay open and carry nothing more. New ones work. Needs `proxy: true`. */
  async silenceConnections(node: TestNode): Promise<void> {
    this.relayOf(node, 'silenceConnections').silence();
  }

  /** Sets the delay and bandwidth between the node and its clients, replacing any earlier shape. Needs `proxy: true`. */
  async shapeLink(node: TestNode, shape: LinkShape = {}): Promise<void> {
    checkOptions(shape, SHAPE_CHECKS);
    this.relayOf(node, 'shapeLink').shape(shape);
  }

  /** Cuts the nodes off from the other nodes, from clients or from both, but not from each other. Needs `proxy: true`. */
  async partition(nodes: TestNode | readonly TestNode[], options: PartitionOptions = {}): Promise<Partition> {
    checkOptions(options, PARTITION_CHECKS);
    const members = Array.from(Array.isArray(nodes) ? nodes : [nodes], (node) => this.own(node));
    if (members.length === 0) throw invalidArgument('A partition needs at least one node.');
    this.relayOf(members[0], 'partition');
    return this.template.partitions.add(members, options.from);
  }

  /** Kills the servers and removes their files. May be called twice. */
  async stop(): Promise<void> {
    await this.template.workspace.close();
    await Promise.all(this.localNodes.map((node) => node.kill()));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  private own(node: unknown): LocalNode {
    this.template.workspace.requireOpen();
    const local = this.localNodes.find((other) => other === node);
    if (!local) throw invalidArgument('The node must be one of cluster.nodes.');
    return local;
  }

  private relayOf(node: unknown, method: string): Relay {
    const { relay } = this.own(node);
    if (!relay) throw invalidArgument(`${method} needs startCluster({ proxy: true }).`);
    return relay;
  }

  /** A node that is to take part in a change, which it cannot from behind a partition. */
  private participant(node: unknown): AdminNode {
    const { adminNode, running } = this.own(node);
    if (running && !this.adminNodes().includes(adminNode))
      throw adminNode.refusal('is cut off from its peers');
    return adminNode;
  }

  private runningNodes(): LocalNode[] {
    this.template.workspace.requireOpen();
    return this.localNodes.filter(({ running }) => running);
  }

  /** Nodes that are cut off from their peers are left out like stopped ones, since they can agree on nothing. */
  private adminNodes(): AdminNode[] {
    return this.template.partitions.mainSide(this.runningNodes()).map(({ adminNode }) => adminNode);
  }

  /** The running nodes whose account of themselves passes `test`. */
  private async select(test: (self: NodeEntry) => boolean): Promise<TestNode[]> {
    const nodeLists = await readNodeLists(this.adminNodes());
    return this.localNodes.filter(({ adminNode }) => {
      const nodeList = nodeLists.get(adminNode);
      return nodeList !== undefined && test(nodeList.self);
    });
  }

  /** Changes of ownership run one at a time, because two at once can raise conflicting epochs. */
  private inTurn<T>(change: () => Promise<T>): Promise<T> {
    const result = this.lastChange.then(change);
    this.lastChange = result.catch(() => {});
    return result;
  }
}

function requireSlot(slot: unknown): void {
  if (!isSlot(slot)) throw invalidArgument(`A slot must be an integer from 0 to ${SLOT_COUNT - 1}.`);
}
