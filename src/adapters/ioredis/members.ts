import type { EventEmitter } from 'node:events';
import { invalidArgument } from '../../base/errors';
import { detached, nextTick } from '../../base/timers';
import type { Bridge } from './bridge';
import { Node } from './node';
import type { ClusterOptions } from './options';

export type NodeRole = 'master' | 'slave' | 'all';

/** The core's map in ioredis's shapes, which are read synchronously. */
export class Members {
  private nodes = new Map<string, Node>();
  private bridge: Bridge | undefined;
  private bySlot: string[][] | undefined;

  constructor(private readonly cluster: EventEmitter & { readonly options: ClusterOptions }) {
    // No sooner: BullMQ reconnects a client whose call fails while it has no nodes and has not ended.
    detached(() =>
      cluster.on('end', () => this.bridge?.core.context.router.shutdown.finished && this.nodes.clear()),
    );
  }

  follow(bridge: Bridge): void {
    this.bridge = bridge;
    this.nodes = new Map();
    this.bySlot = undefined;
    bridge.core.context.router.topology.onChange(() => this.bridge === bridge && this.update(bridge));
  }

  withRole(role: NodeRole): Node[] {
    if (!['master', 'slave', 'all'].includes(role))
      throw invalidArgument('Invalid role. Expected "all", "master" or "slave"');
    const nodes = [...this.nodes.values()];
    return role === 'all' ? nodes : nodes.filter(({ options }) => options.readOnly === (role === 'slave'));
  }

  get slots(): string[][] {
    if (this.bySlot) return this.bySlot;
    this.bySlot = [];
    for (const { primary, replicas, slots } of this.bridge?.core.context.router.topology.shards.values() ??
      []) {
      const labels = [primary, ...replicas].map(({ label }) => label);
      for (const [first, last] of slots)
        for (let slot = first; slot <= last; slot++) this.bySlot[slot] = labels;
    }
    return this.bySlot;
  }

  private update(bridge: Bridge): void {
    const { cluster, nodes: before } = this;
    const emit = (event: string, ...args: Node[]): void => nextTick(() => cluster.emit(event, ...args));
    const { shards, ids } = bridge.core.context.router.topology;
    this.nodes = new Map();
    this.bySlot = undefined;
    for (const node of ids.keys()) {
      const member = before.get(node.label) ?? new Node(bridge, node.address, cluster.options.redisOptions);
      member.options.readOnly = !shards.has(node);
      this.nodes.set(node.label, member);
      if (!before.delete(node.label)) emit('+node', member);
    }
    for (const member of before.values()) emit('-node', member);
    emit('refresh');
  }
}
