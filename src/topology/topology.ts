import { type Address, formatAddress } from '../base/address';
import type { SlotwiseError } from '../base/errors';
import { isRejection } from '../connection/handshake';
import { Counters } from '../nodes/counters';
import { Node, type NodeContext } from '../nodes/node';
import { SLOT_COUNT } from '../protocol/slot';
import { fetchMap, noMap } from './fetch-map';
import { Lookout, type Succession } from './lookout';
import { type MapSource, Refresher } from './refresher';
import { type Shard, traceShards } from './shards';
import type { Member, SlotRange } from './slot-map';

export interface TopologyListener {
  /** Called before the slot is given another owner. */
  onSlotMoving(slot: number): void;
  onMapChange(): void;
  /** There is no map, because a seed turns the client away. */
  onMapRefused(error: SlotwiseError): void;
  /** Whether calls wait for this node or, with none named, for something that a newer map could mend. */
  isWaitingFor(node?: Node): boolean;
}

/** Which node owns each slot, and the set of nodes. */
export class Topology implements MapSource, Succession {
  readonly owners: (Node | undefined)[] = new Array(SLOT_COUNT).fill(undefined);
  /** By primary, as of the last refresh. Empty until the first. */
  shards = new Map<Node, Shard>();
  /** The cluster's id for each node in `shards`. */
  ids = new Map<Node, string>();

  /** The counts that belong to no node, or to one that has left. */
  readonly unattributed = new Counters();

  readonly nodes = new Map<string, Node>();
  private readonly seeds: Node[];
  private readonly refresher: Refresher;
  private readonly lookout = new Lookout(this);
  /** Why each node gave no map when it was last asked. */
  private readonly mapFailures = new Map<Node, SlotwiseError>();
  /** Requests for the map are numbered. These hold the latest number at the time of each event. */
  private version = 0;
  private appliedVersion = 0;
  private readonly askedAt = new WeakMap<Node, number>();
  private readonly repointedAt = new Uint32Array(SLOT_COUNT);
  private summary = '';
  private rejection: SlotwiseError | undefined = undefined;

  constructor(
    seeds: readonly Address[],
    refreshIntervalMs: number,
    private readonly context: NodeContext,
    private readonly listener: TopologyListener,
  ) {
    this.seeds = seeds.map((seed) => this.nodeAt(seed));
    this.refresher = new Refresher(this, refreshIntervalMs);
    this.refresh();
  }

  get loaded(): boolean {
    return this.shards.size > 0;
  }

  /** Why there is no map yet. */
  get failures(): SlotwiseError[] {
    return this.seeds.map((seed) => this.mapFailures.get(seed) ?? noMap(seed, 'has not answered'));
  }

  nodeAt(address: Address): Node {
    const label = formatAddress(address);
    const node = this.nodes.get(label) ?? new Node(address, this.context);
    this.nodes.set(label, node);
    return node;
  }

  /** A primary for a command that any of them can answer: a connected one, or else the likeliest to connect. */
  anyPrimary(): Node | undefined {
    let best: Node | undefined;
    for (const node of this.shards.keys()) {
      if (node.open) return node;
      if (best === undefined || (best.failure && !node.failure)) best = node;
    }
    return best;
  }

  /** A node that worked has stopped, so the map may be out of date. */
  onNodeLost(node: Node): void {
    if (this.ids.has(node)) this.refresh();
  }

  /** Follows a `MOVED`. */
  repoint(slot: number, owner: Node): void {
    this.repointedAt[slot] = this.version;
    this.assign(slot, owner);
    this.refresh();
  }

  refresh(): void {
    this.refresher.request();
  }

  close(): void {
    this.refresher.stop();
    this.lookout.stop();
    for (const node of this.nodes.values()) node.close();
  }

  /**
   * Nodes take turns, so that one with an old map cannot mislead for long. While all is well only those
   * already connected are asked. The seeds are always among the candidates, for when every other is gone.
   */
  candidates(): Node[] {
    const troubled = this.isTroubled();
    const rank = (node: Node): number =>
      node.failure || this.mapFailures.has(node) ? 2 : node.open || troubled ? 0 : 1;
    const turn = (node: Node): number => this.askedAt.get(node) ?? 0;
    return [...this.nodes.values()].sort((a, b) => rank(a) - rank(b) || turn(a) - turn(b));
  }

  async load(node: Node): Promise<void> {
    const version = ++this.version;
    const dialled = node.open === undefined && [...this.nodes.values()].some(({ open }) => open);
    this.askedAt.set(node, version);
    try {
      const ranges = await fetchMap(node);
      this.mapFailures.delete(node);
      if (version > this.appliedVersion) this.apply(ranges, version);
    } catch (error) {
      const failure = error as SlotwiseError;
      this.mapFailures.set(node, failure);
      // A name may have come to stand for another server.
      if (!node.busy && !this.shards.has(node)) node.hangUp();
      if (isRejection(failure) || failure.code === 'NOPERM') this.rejection = failure;
      throw failure;
    } finally {
      if (dialled && !node.busy && !this.listener.isWaitingFor(node) && !this.heirs().includes(node))
        node.hangUp();
    }
  }

  onRefreshed(): boolean {
    if (this.rejection && !this.loaded) this.listener.onMapRefused(this.rejection);
    this.rejection = undefined;
    const troubled = this.isTroubled();
    if (troubled) this.lookout.start();
    return !this.loaded || troubled;
  }

  heirs(): Node[] {
    const isMissed = (node: Node): boolean =>
      node.stuck || (!!node.failure && this.listener.isWaitingFor(node));
    return [...this.shards.values()].flatMap(({ primary, replicas }) => (isMissed(primary) ? replicas : []));
  }

  onPromoted(node: Node): Promise<void> {
    return this.load(node);
  }

  private isTroubled(): boolean {
    return this.listener.isWaitingFor() || [...this.nodes.values()].some(({ stuck }) => stuck);
  }

  private apply(ranges: SlotRange[], version: number): void {
    this.appliedVersion = version;
    const known = new Map([...this.ids].map(([node, id]) => [id, node]));
    const before = { ids: this.ids, shards: this.shards };
    this.ids = new Map();
    this.shards = new Map();
    const toNode = ({ id, address }: Member): Node | undefined => {
      const node = address ? this.nodeAt(address) : known.get(id);
      if (node) this.ids.set(node, id);
      return node;
    };
    const owners = new Array<Node | undefined>(SLOT_COUNT).fill(undefined);
    for (const range of ranges) {
      const primary = toNode(range.primary);
      if (primary === undefined) continue;
      const shard = this.shards.get(primary) ?? {
        primary,
        replicas: range.replicas.flatMap((replica) => toNode(replica) ?? []),
        slots: [],
      };
      this.shards.set(primary, shard);
      shard.slots.push([range.first, range.last]);
      owners.fill(primary, range.first, range.last + 1);
    }
    let changed = false;
    for (let slot = 0; slot < SLOT_COUNT; slot++) {
      // A map that was asked for before a MOVED arrived cannot undo it.
      if ((this.repointedAt[slot] as number) < version && this.assign(slot, owners[slot])) changed = true;
    }
    traceShards(this.shards, before.shards);
    const owning = new Set(this.owners);
    for (const node of this.nodes.values()) {
      const hasJustLostPlace = before.shards.has(node) || (before.ids.has(node) && !this.ids.has(node));
      const isBack = this.ids.has(node) && !node.failure;
      node.setDeposed(!owning.has(node) && (hasJustLostPlace || (node.deposed && !isBack)));
    }
    if (this.announce() || changed) this.listener.onMapChange();
    this.prune(owning);
  }

  private assign(slot: number, owner: Node | undefined): boolean {
    if (this.owners[slot] === owner) return false;
    this.listener.onSlotMoving(slot);
    this.owners[slot] = owner;
    return true;
  }

  /** Emits `topology` if the shards differ from those last emitted, and returns whether they did. */
  private announce(): boolean {
    const labels = (nodes: readonly Node[]): string[] => nodes.map(({ label }) => label).sort();
    const shards = [...this.shards.values()];
    const summary = shards
      .map(({ primary, replicas, slots }) => [primary.label, labels(replicas), slots])
      .join();
    if (summary === this.summary) return false;
    this.summary = summary;
    this.context.events.announce('topology', {
      primaries: labels([...this.shards.keys()]),
      replicas: labels(shards.flatMap(({ replicas }) => replicas)),
    });
    return true;
  }

  /** Lets go of the nodes that have left the map, once nothing uses them. */
  private prune(owning: Set<Node | undefined>): void {
    for (const [label, node] of this.nodes) {
      if (this.ids.has(node) || owning.has(node) || node.busy || this.listener.isWaitingFor(node)) continue;
      if (!this.seeds.includes(node)) {
        this.nodes.delete(label);
        this.mapFailures.delete(node);
        this.unattributed.add(node.counters);
        node.close();
      } else if (node.open && [...this.ids.keys()].some(({ open }) => open)) {
        node.hangUp();
      }
    }
  }
}
