import { type Address, formatAddress, type MapAddress, mapped } from '../base/address';
import type { SlotwiseError } from '../base/errors';
import { allowingFor } from '../connection/congestion';
import { Counters } from '../nodes/counters';
import { Node, type NodeContext } from '../nodes/node';
import type { Argument } from '../protocol/encode';
import { keySlot, SLOT_COUNT } from '../protocol/slot';
import { isStandalone, type Member, type ServedRange } from './cluster-slots';
import { mapWithheld, notStandalone } from './fetch-map';
import { identify } from './identify';
import { MapLoader } from './map-loader';
import { Membership } from './membership';
import { ShardIds } from './shard-ids';

/** With the option `standalone`, the slot of every request. */
export const ONLY_SLOT = 0;

export interface Shard {
  readonly primary: Node;
  readonly replicas: readonly Node[];
  readonly slots: [first: number, last: number][];
  /** Which replica's turn it is to be read. */
  turn: number;
}

/** Groups the ranges of a map by primary. `toNode` gives nothing for a node that cannot be reached. */
export function groupShards(
  ranges: readonly ServedRange[],
  toNode: (member: Member) => Node | undefined,
): Map<Node, Shard> {
  const shards = new Map<Node, Shard>();
  for (const range of ranges) {
    const primary = toNode(range.primary);
    if (primary === undefined) continue;
    const shard = shards.get(primary) ?? {
      primary,
      replicas: range.replicas.flatMap((replica) => toNode(replica) ?? []),
      slots: [],
      turn: 0,
    };
    shards.set(primary, shard);
    shard.slots.push([range.first, range.last]);
  }
  return shards;
}

/** The labels of nodes, in an order that does not depend on who was asked. */
export function labels(nodes: readonly Node[]): string[] {
  return nodes.map(({ label }) => label).sort();
}

export interface TopologyListener {
  /** Called before the slot is given another owner. */
  onSlotMoving(slot: number): void;
  /** Waiting is of no use: for this node or, with none, for the map. */
  onHopeless(node: Node | undefined, error: SlotwiseError): void;
  /** Whether calls wait for this node or, with none named, for something that a newer map could mend. */
  isWaitingFor(node?: Node): boolean;
}

export interface TopologySettings {
  seeds: readonly Address[];
  standalone: boolean;
  refreshIntervalMs: number;
  mapAddress: MapAddress | undefined;
}

/** Which node owns each slot, and the set of nodes. Its `MapLoader` brings the maps. */
export class Topology {
  readonly owners: (Node | undefined)[] = new Array(SLOT_COUNT).fill(undefined);
  /** How many times each slot has changed hands. */
  readonly moves = new Uint32Array(SLOT_COUNT);
  /** By primary, as of the last refresh. Empty until the first. */
  shards = new Map<Node, Shard>();
  /** The cluster's id for each node in `shards`. */
  ids = new Map<Node, string>();

  closed = false;
  membership = new Membership();

  /** Whether the seed is a lone server, with no cluster. */
  standalone = false;
  /** Whether the user has said so, and all requests then count as one slot's. */
  readonly hasOneSlot: boolean;
  /** Whether that server says that it is in a cluster all the same, so that it may hold only part of the keys. */
  hidesCluster = false;
  /** The counts that belong to no node, or to one that has left. */
  readonly unattributed = new Counters();

  readonly context: NodeContext;
  readonly nodes = new Map<string, Node>();
  readonly seeds: readonly Node[];
  private readonly loader: MapLoader;
  private readonly shardIds = new ShardIds();
  private nodesById = new Map<string, Node>();
  /** For each slot, the number of the latest request for the map when a `MOVED` last changed its owner. */
  private readonly repointedAt = new Uint32Array(SLOT_COUNT);
  private readonly changeListeners: (() => void)[] = [];
  private lastAnyPrimary: Node | undefined = undefined;

  constructor(
    private readonly settings: TopologySettings,
    context: Omit<NodeContext, 'pushConnections'>,
    private readonly listener: TopologyListener,
  ) {
    this.context = {
      ...context,
      connection: { ...context.connection, identify: (connection) => identify(this, connection) },
      pushConnections: new Map(),
    };
    this.seeds = settings.seeds.map((seed) => this.nodeAt(seed));
    this.loader = new MapLoader(this, listener, settings.refreshIntervalMs);
    this.hasOneSlot = settings.standalone;
  }

  /** The slot that a request on this key is routed and ordered by. */
  slotOf(key: Argument): number {
    return this.hasOneSlot ? ONLY_SLOT : keySlot(key);
  }

  get loaded(): boolean {
    return this.shards.size > 0;
  }

  /** Why there is no map yet. */
  get failures(): SlotwiseError[] {
    return this.seeds.map((seed) => this.loader.failureOf(seed));
  }

  /** Whether every seed has been asked for the map, and none had one to give. */
  get hasNoSource(): boolean {
    return this.seeds.every((seed) => this.loader.gaveNoMap(seed));
  }

  /** How long these nodes may take to connect and answer, where `nearbyMs` would do for ones nearby. */
  patienceWith(nodes: readonly Node[], nearbyMs: number): number {
    const known = [...this.nodes.values()].flatMap(({ roundTripMs }) => roundTripMs ?? []);
    const nearestMs = known.reduce((least, ms) => Math.min(least, ms), known[0] ?? 0);
    return nodes.reduce(
      (most, { roundTripMs = nearestMs, open }) =>
        Math.max(most, allowingFor(open ? 2 : 5, roundTripMs, nearbyMs)),
      nearbyMs,
    );
  }

  /** The address to dial for one that a server announced. Throws if `mapAddress` fails. */
  reach(announced: Address): Address {
    const { mapAddress } = this.settings;
    return mapAddress ? mapped(mapAddress, announced) : announced;
  }

  /** As `reach`, for a redirect. Also throws if it comes from what was taken for a lone server. */
  reachRedirect(announced: Address): Address {
    if (!this.standalone) return this.reach(announced);
    if (this.hasOneSlot) throw notStandalone(this.seeds[0] as Node);
    this.loader.askLoneServerAgain();
    throw mapWithheld(this.seeds[0] as Node, `redirected a call to ${formatAddress(announced)}`);
  }

  nodeAt(address: Address): Node {
    const label = formatAddress(address);
    const node = this.nodes.get(label) ?? new Node(address, this.context);
    if (this.closed) node.close();
    else this.nodes.set(label, node);
    return node;
  }

  /** The node that the map lists under the cluster's id. */
  nodeWithId(id: string): Node | undefined {
    return this.nodesById.get(id);
  }

  /**
   * A primary for a command that any of them can answer: a connected one, or else the likeliest to connect.
   * It stays the same while it works and is not busy, so that messages are published in order.
   */
  anyPrimary(): Node | undefined {
    const last = this.lastAnyPrimary;
    if (last?.open && this.shards.has(last) && !last.isExcluded) return last;
    const all = [...this.shards.keys()];
    const willing = all.filter(({ isExcluded }) => !isExcluded);
    this.lastAnyPrimary =
      willing.find(({ open }) => open) ??
      willing.find(({ failure }) => !failure) ??
      all.find(({ open }) => open) ??
      all[0];
    return this.lastAnyPrimary;
  }

  /** A node that worked has stopped, so the map may be out of date. */
  onNodeLost(node: Node): void {
    if (this.ids.has(node)) this.refresh();
  }

  /** A new connection to this node was turned down, because the server there gave this map. */
  onStranger(node: Node, ranges: ServedRange[]): void {
    this.loader.onStranger(node, ranges);
  }

  /** Follows a `MOVED`. */
  repoint(slot: number, owner: Node): void {
    this.repointedAt[slot] = this.loader.version;
    this.assign(slot, owner);
    this.loader.onMoved(owner);
  }

  /** Follows a `MOVED` for a caller that can only wait if its address cannot be mapped. */
  follow(slot: number, announced: Address, from: Address): void {
    try {
      const owner = this.nodeAt(this.reachRedirect(announced));
      this.repoint(slot, owner);
      if (owner.label === formatAddress(from)) owner.endpoint.reconnect();
    } catch {
      this.refresh();
    }
  }

  /** Calls the listener after each refresh that changes the map. */
  onChange(listener: () => void): void {
    this.changeListeners.push(listener);
  }

  refresh(): void {
    this.loader.refresh();
  }

  /** For a caller whom nothing else would tell of a change: keeps the map fresh for the next second or so. */
  poll(): void {
    this.loader.poll();
  }

  /** Whether the node is known to have lost touch with the rest of the cluster. */
  isCutOff(node: Node): boolean {
    return this.loader.checkup.isCutOff(node);
  }

  /** The nodes worth asking for the map, best first. */
  candidates(): Node[] {
    return this.loader.candidates();
  }

  /** Asks this node for the map, without waiting for a refresh. */
  load(node: Node): Promise<void> {
    return this.loader.load(node);
  }

  close(): void {
    this.closed = true;
    this.loader.stop();
    for (const node of this.nodes.values()) node.close();
  }

  /** Takes in the map that the loader's request of this number has brought, and returns whether it is news. */
  apply(ranges: ServedRange[], version: number): boolean {
    const before = { ids: this.ids, shards: this.shards, membership: this.membership };
    const formerShardIds = new Map([...this.ids.keys()].map((node) => [node, node.shardId]));
    this.standalone = isStandalone(ranges);
    this.hidesCluster = ranges[0]?.hidesCluster === true;
    this.enrol(ranges);
    const changed = this.assignAll(version);
    this.shardIds.trace(this.shards, before.shards, this.ids);
    const owning = new Set(this.owners);
    for (const node of this.nodes.values()) {
      const hasJustLostPlace = before.shards.has(node) || (before.ids.has(node) && !this.ids.has(node));
      const isBack = this.ids.has(node) && !node.failure;
      if (!this.ids.has(node) || this.shards.has(node) || node.shardId !== formerShardIds.get(node))
        node.dropReader();
      this.checkAddress(node, before.membership);
      node.setReplaced(!owning.has(node) && (hasJustLostPlace || (node.replaced && !isBack)));
    }
    const isNews = this.announce(before.shards) || changed;
    if (isNews) for (const listener of this.changeListeners) listener();
    this.prune(owning);
    return isNews;
  }

  /** An address can pass to another node while the connections that were made through it stay open. */
  private checkAddress(node: Node, before: Membership): void {
    const ids = this.membership.idsAt(node);
    if (ids === undefined || this.standalone) return;
    const former = before.idsAt(node);
    if (former === undefined) void node.endpoint.identify();
    else node.endpoint.expect(ids, ![...former].some((id) => ids.has(id)));
  }

  /** Finds or makes the node for each member of a map. One with no address keeps the node that it had. */
  private enrol(ranges: ServedRange[]): void {
    const enrolled = new Map<Member, Node>();
    this.shards = groupShards(ranges, (member) => {
      const { id, address } = member;
      const node = enrolled.get(member) ?? (address ? this.nodeAt(address) : this.nodeWithId(id));
      if (node) enrolled.set(member, node);
      return node;
    });
    this.membership = new Membership(ranges, enrolled);
    this.ids = new Map();
    this.nodesById = new Map();
    for (const [{ id, zone }, node] of enrolled) {
      this.ids.set(node, id);
      this.nodesById.set(id, node);
      if (zone) node.profile.zone = zone;
    }
  }

  /** Gives each slot to its shard's primary, and returns whether any changed hands. */
  private assignAll(version: number): boolean {
    const owners = new Array<Node | undefined>(SLOT_COUNT).fill(undefined);
    for (const { primary, slots } of this.shards.values()) {
      for (const [first, last] of slots) owners.fill(primary, first, last + 1);
    }
    let changed = false;
    for (let slot = 0; slot < SLOT_COUNT; slot++) {
      // A map that was asked for before a MOVED arrived cannot undo it.
      if ((this.repointedAt[slot] as number) < version && this.assign(slot, owners[slot])) changed = true;
    }
    return changed;
  }

  private assign(slot: number, owner: Node | undefined): boolean {
    if (this.owners[slot] === owner) return false;
    this.listener.onSlotMoving(slot);
    this.owners[slot] = owner;
    (this.moves[slot] as number)++;
    return true;
  }

  /** Emits `topology` if the shards have changed, and returns whether they have. */
  private announce(before: Map<Node, Shard>): boolean {
    const shards = [...this.shards.values()];
    if (shards.length === before.size && shards.every((shard) => isSame(shard, before.get(shard.primary))))
      return false;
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
        this.unattributed.add(node.counters);
        node.close();
      } else if (node.open && [...this.ids.keys()].some(({ open }) => open)) {
        node.hangUp();
      }
    }
  }
}

function isSame({ replicas, slots }: Shard, other: Shard | undefined): boolean {
  return (
    slots.length === other?.slots.length &&
    slots.every(([first, last], i) => first === other.slots[i]?.[0] && last === other.slots[i]?.[1]) &&
    labels(replicas).join() === labels(other.replicas).join()
  );
}
