import type { Address } from '../base/address';
import { invalidArgument } from '../base/errors';
import { checkClusterOptions } from '../base/options';
import { parseSeeds, type Seed, type Seeds } from '../base/seeds';
import { checkOptions } from '../base/validate';
import { keySlot } from '../protocol/slot';
import { type BackupFile, backUp } from './backup';
import type { AdminNode } from './cluster/admin-node';
import { type AdminOptions, Discovery, type NodeName, nameOf } from './cluster/discovery';
import { newestClaim, readNodeLists } from './cluster/node-lists';
import { planAddNode, planCreate, planDelNode, planFailover } from './node-plans';
import {
  ADD_NODE_CHECKS,
  type AddNodeOptions,
  CREATE_CHECKS,
  type CreateOptions,
  DEL_NODE_CHECKS,
  type DelNodeOptions,
  FIX_CHECKS,
  type FixOptions,
  REBALANCE_CHECKS,
  RESHARD_CHECKS,
  type RebalanceOptions,
  type ReshardOptions,
} from './options';
import { type Plan, RUN_CHECKS, type RunOptions } from './plan';
import { type FixResult, planFix } from './repair/repair';
import { checkCluster, type Report } from './report';
import { planRebalance, planReshard } from './reshard/move-plans';

/**
 * Looks at a cluster and plans changes to it. Nothing changes until a plan's `run` is called.
 * A node is named by its id, the start of its id, or its `host:port`.
 */
export class Admin {
  private readonly discovery: Discovery;

  /** A client's options may be passed as they are. Those that are not about connecting have no effect. */
  constructor(seeds: Seeds, options?: AdminOptions) {
    this.discovery = new Discovery(seeds, checkClusterOptions(options));
  }

  async check(): Promise<Report> {
    return checkCluster(await this.discovery.discover());
  }

  /** The key's slot, and the primary that owns it, if one does. */
  async locate(key: string | Uint8Array): Promise<{ slot: number; owner: NodeName | null }> {
    const slot = keySlot(key);
    const nodes = await this.discovery.discover();
    const claim = newestClaim(await readNodeLists(nodes), slot);
    const owner = nodes.find(({ id }) => id === claim?.id);
    return { slot, owner: owner ? nameOf(owner) : null };
  }

  /** Has every primary that owns slots write its RDB file, and resolves once all have. */
  async backup(options?: Pick<RunOptions, 'signal'>): Promise<BackupFile[]> {
    const { signal } = checkOptions(options, RUN_CHECKS);
    return backUp(await this.discovery.discover(), signal);
  }

  /** Makes a new cluster of the seeds, which must all be empty. */
  async planCreate(options?: CreateOptions): Promise<Plan> {
    const checked = checkOptions(options, CREATE_CHECKS);
    return planCreate(
      await Promise.all(this.discovery.seeds.map((seed) => this.discovery.reach(seed))),
      checked,
    );
  }

  async planAddNode(address: Seed, options?: AddNodeOptions): Promise<Plan> {
    const { replicaOf } = checkOptions(options, ADD_NODE_CHECKS);
    const { addresses } = parseSeeds(address);
    if (addresses.length > 1) throw invalidArgument('Add one node at a time.');
    const { nodes, find } = await this.discover();
    const newcomer = await this.discovery.reach(addresses[0] as Address);
    return planAddNode(nodes, newcomer, replicaOf === undefined ? undefined : find(replicaOf));
  }

  async planReshard(options: ReshardOptions): Promise<Plan> {
    const { from, to, slots, ...settings } = checkOptions(options, RESHARD_CHECKS);
    if (!from || !to || !slots) throw invalidArgument('A reshard needs the options from, to and slots.');
    const { nodes, find } = await this.discover();
    return planReshard(
      nodes,
      { from: from === 'all' ? from : from.map(find), to: find(to), count: slots },
      settings,
    );
  }

  async planRebalance(options?: RebalanceOptions): Promise<Plan> {
    const { weights = {}, ...settings } = checkOptions(options, REBALANCE_CHECKS);
    const { nodes, find } = await this.discover();
    const byNode = new Map(Object.entries(weights).map(([name, weight]) => [find(name), weight]));
    if (byNode.size < Object.keys(weights).length) throw invalidArgument('Two weights name the same node.');
    return planRebalance(nodes, byNode, settings);
  }

  async planDelNode(node: string, options?: DelNodeOptions): Promise<Plan<FixResult>> {
    const checked = checkOptions(options, DEL_NODE_CHECKS);
    const { nodes, find } = await this.discover();
    return planDelNode(nodes, find(node), checked);
  }

  async planFix(options?: FixOptions): Promise<Plan<FixResult>> {
    const checked = checkOptions(options, FIX_CHECKS);
    return planFix(await this.discovery.discover(), checked);
  }

  async planFailover(replica: string): Promise<Plan> {
    const { nodes, find } = await this.discover();
    return planFailover(nodes, find(replica));
  }

  /** Closes the connections at once. Stop a running plan with its signal first. */
  async close(): Promise<void> {
    this.discovery.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  private async discover(): Promise<{ nodes: AdminNode[]; find: (name: string) => AdminNode }> {
    const nodes = await this.discovery.discover();
    return { nodes, find: (name) => this.discovery.find(nodes, name) };
  }
}
