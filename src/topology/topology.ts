import { type Address, formatAddress } from '../base/address';
import { type MapAddress, mapped } from '../base/address-mapping';
import type { SlotwiseError } from '../base/errors';
import { isRejection } from '../connection/handshake';
import { Counters } from '../nodes/counters';
import { Node, type NodeContext } from '../nodes/node';
import { SLOT_COUNT } from '../protocol/slot';
import { fetchMap, noMap, withPortCheck } from './fetch-map';
import { Lookout, type Succession } from './lookout';
import { Reachability } from './reachability';
import { type MapSource, Refresher } from './refresher';
import { groupShards, labels, type Shard, traceShards } from './shards';
import { isStandalone, type SlotRange } from './slot-map';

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
  refreshIntervalMs: number;
  mapAddress: MapAddress | undefined;
}

/** Which node owns each slot, and the set of nodes. */
export class Topology implements MapSource, Succession {
  readonly owners: (Node | undefined)[] = new Array(SLOT_COUNT).fill(undefined);
  /** How many times each slot has changed hands. */
  readonly moves = new Uint32Array(SLOT_COUNT);
  /** By primary, as of the last refresh. Empty until the first. */
  shards = new Map<Node, Shard>();
  /** The cluster's id for each node in `shards`. */
  ids = new Map<Node, string>();

  /** Whether the seed is a lone server, with no cluster. */
  standalone = false;
  /** The counts that belong to no node, or to one that has left. */
  readonly unattributed = new Counters();

  readonly nodes = new Map<string, Node>();
  private readonly seeds: Node[];
  private readonly refresher: Refresher;
  private readonly lookout = new Lookout(this);
  private readonly reachability = new Reachability((node, error) => this.listener.onHopeless(node, error));
  /** Why each node gave no map when it was last asked. */
  private readonly mapFailures = new Map<Node, SlotwiseError>();
  /** Requests for the map are numbered. These hold the latest number at the time of each event. */
  private version = 0;
  private appliedVersion = 0;
  private readonly askedAt = new WeakMap<Node, number>();
  private readonly repointedAt = new Uint32Array(SLOT_COUNT);
  private readonly changeListeners: (() => void)[] = [];
  private lastAnyPrimary: Node | undefined = undefined;
  private summary = '';
  private closed = false;
  private rejection: SlotwiseError | undefined = undefined;

  constructor(
    private readonly settings: TopologySettings,
    readonly context: NodeContext,
    private readonly listener: TopologyListener,
  ) {
    this.seeds = settings.seeds.map((seed) => this.nodeAt(seed));
    this.refresher = new Refresher(this, settings.refreshIntervalMs);
    this.refresh();
  }

  get loaded(): boolean {
    return this.shards.size > 0;
  }

  /** Why there is no map yet. */
  get failures(): SlotwiseError[] {
    return this.seeds.map((seed) => this.mapFailures.get(seed) ?? noMap(seed, 'has not answered'));
  }

  /** The address to dial for one that a server announced. Throws if `mapAddress` fails. */
  reach(announced: Address): Address {
    const { mapAddress } = this.settings;
    return mapAddress ? mapped(mapAddress, announced) : announced;
  }

  nodeAt(address: Address): Node {
    const label = formatAddress(address);
    const node = this.nodes.get(label) ?? new Node(address, this.context);
    if (this.closed) node.close();
    else this.nodes.set(label, node);
    return node;
  }

  /**
   * A primary for a command that any of them can answer: a connected one, or else the likeliest to connect.
   * It stays the same while it works, so that messages are published in order.
   */
  anyPrimary(): Node | undefined {
    const last = this.lastAnyPrimary;
    if (last?.open && this.shards.has(last)) return last;
    const primaries = [...this.shards.keys()];
    this.lastAnyPrimary =
      primaries.find(({ open }) => open) ?? primaries.find(({ failure }) => !failure) ?? primaries[0];
    return this.lastAnyPrimary;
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

  /** Follows a `MOVED` for a caller that can only wait if its address cannot be mapped. */
  follow(slot: number, announced: Address): void {
    try {
      this.repoint(slot, this.nodeAt(this.reach(announced)));
    } catch {
      this.refresh();
    }
  }

  /** Calls the listener after each refresh that changes the map. */
  onChange(listener: () => void): void {
    this.changeListeners.push(listener);
  }

  refresh(): void {
    this.refresher.request();
  }

  close(): void {
    this.closed = true;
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
      const answer = fetchMap(node, (announced) => this.reach(announced));
      const ranges = await (this.loaded ? answer : withPortCheck(node, this.context.connection, answer));
      if (isStandalone(ranges) && (this.seeds.length > 1 || node !== this.seeds[0])) {
        throw noMap(node, 'is not in a cluster. A standalone server must be the only seed', 'HANDSHAKE');
      }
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
    if (this.rejection && !this.loaded) this.listener.onHopeless(undefined, this.rejection);
    this.rejection = undefined;
    const troubled = this.isTroubled();
    if (troubled) {
      this.lookout.start();
      const neverReached = [...this.ids].filter(
        ([node]) => node.failure && !node.wasReached && this.listener.isWaitingFor(node),
      );
      const witness = [...this.nodes.values()].find(({ open }) => open);
      if (witness && neverReached.length > 0) void this.reachability.look(new Map(neverReached), witness);
    }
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
    this.standalone = isStandalone(ranges);
    const known = new Map([...this.ids].map(([node, id]) => [id, node]));
    const before = { ids: this.ids, shards: this.shards };
    this.ids = new Map();
    this.shards = groupShards(ranges, ({ id, address, zone }) => {
      const node = address ? this.nodeAt(address) : known.get(id);
      if (node) this.ids.set(node, id);
      if (node && zone) node.profile.zone = zone;
      return node;
    });
    const owners = new Array<Node | undefined>(SLOT_COUNT).fill(undefined);
    for (const { primary, slots } of this.shards.values()) {
      for (const [first, last] of slots) owners.fill(primary, first, last + 1);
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
      if (!this.ids.has(node) || this.shards.has(node)) node.dropReader();
      node.setDeposed(!owning.has(node) && (hasJustLostPlace || (node.deposed && !isBack)));
    }
    if (this.announce() || changed) for (const listener of this.changeListeners) listener();
    this.prune(owning);
  }

  private assign(slot: number, owner: Node | undefined): boolean {
    if (this.owners[slot] === owner) return false;
    this.listener.onSlotMoving(slot);
    this.owners[slot] = owner;
    (this.moves[slot] as number)++;
    return true;
  }

  /** Emits `topology` if the shards differ from those last emitted, and returns whether they did. */
  private announce(): boolean {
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
