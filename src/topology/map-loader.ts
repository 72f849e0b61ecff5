import type { SlotwiseError } from '../base/errors';
import { now, setImmediate } from '../base/timers';
import type { Connection } from '../connection/connection';
import { isRejection } from '../connection/handshake';
import type { Node } from '../nodes/node';
import { Arbiter } from './arbiter';
import { Checkup } from './checkup';
import { isStandalone, type ServedRange, standaloneMap } from './cluster-slots';
import { assumeMap, fetchMap, noMap, withPortCheck } from './fetch-map';
import { type PromotionListener, PromotionPoller, Reachability } from './probes';
import { type MapSource, PATIENCE_MS, Refresher } from './refresher';
import type { Topology, TopologyListener } from './topology';

/** Of two polls in a row, one goes to a node other than any that is cut off. */
const POLL_GAP_MS = 600;
const POLLED_FOR_MS = 1200;
/** How long a `MOVED` counts as proof that its target is in the cluster. */
const VOUCHED_FOR_MS = 1000;
/** A node that has never let the client in is likely to be behind a closed port, as a service's reader may be. */
const UNREACHED_REST_MS = 30_000;
/** A map in 16,384 ranges takes tens of milliseconds to read, so it is polled only every three or four seconds. */
const POLL_GAP_MS_FOR_EACH_RANGE = 0.2;

/** Keeps a topology supplied with maps: picks whom to ask, and looks harder while calls wait. */
export class MapLoader implements MapSource, PromotionListener {
  /** Requests for the map are numbered. This is the latest. */
  version = 0;
  /** Those whose maps were last applied, and last changed anything. */
  private appliedVersion = 0;
  private changedVersion = 0;
  private polledUntil = 0;
  private rangeCount = 0;
  private isArbitrating = false;
  private readonly vouchedUntil = new WeakMap<Node, number>();
  private readonly askedAt = new WeakMap<Node, number>();
  /** Why each node gave no map when it was last asked. */
  private readonly failures = new WeakMap<Node, SlotwiseError>();
  /** The connection on which a lone server had no map to give. It is not asked there again. */
  private loneConnection: Connection | undefined = undefined;
  /** When each node that has never been connected to may next serve as a second source. */
  private readonly restsUntil = new WeakMap<Node, number>();
  private rejection: SlotwiseError | undefined = undefined;
  private readonly refresher = new Refresher(this);
  readonly checkup: Checkup;
  private readonly arbiter: Arbiter;
  private readonly promotionPoller = new PromotionPoller(this);
  private readonly reachability = new Reachability((node, error) => this.listener.onHopeless(node, error));

  constructor(
    private readonly topology: Topology,
    private readonly listener: TopologyListener,
    private readonly refreshIntervalMs: number,
  ) {
    this.checkup = new Checkup(topology);
    this.arbiter = new Arbiter(topology, (node) => this.fetch(node));
  }

  refresh(): void {
    this.refresher.request();
  }

  onMoved(owner: Node): void {
    this.vouchedUntil.set(owner, now() + VOUCHED_FOR_MS);
    this.refresh();
  }

  /** Its refusal may have been a passing one. */
  askLoneServerAgain(): void {
    this.loneConnection = undefined;
    this.refresh();
  }

  poll(): void {
    const wasPolled = this.isPolled;
    this.polledUntil = now() + POLLED_FOR_MS;
    if (!wasPolled) this.refresher.reschedule();
  }

  get intervalMs(): number {
    const pollGapMs = Math.max(POLL_GAP_MS, this.rangeCount * POLL_GAP_MS_FOR_EACH_RANGE);
    return Math.min(this.refreshIntervalMs, this.isPolled ? pollGapMs : Infinity);
  }

  stop(): void {
    this.refresher.stop();
    this.promotionPoller.stop();
  }

  patienceWith(node: Node): number {
    return this.topology.patienceWith([node], PATIENCE_MS);
  }

  gaveNoMap(node: Node): boolean {
    return this.failures.has(node);
  }

  /** Why a node has given no map. */
  failureOf(node: Node): SlotwiseError {
    return this.failures.get(node) ?? noMap(node, 'has not answered');
  }

  /**
   * Nodes take turns, so that one with an old map cannot mislead for long. While all is well only those
   * already connected are asked, and a second if there is only one. The seeds are always among the
   * candidates, for when every other is gone.
   */
  candidates(): Node[] {
    const asksAll = this.isTroubled() || this.checkup.sawOutage;
    const second = this.secondSource();
    const rank = (node: Node): number =>
      node === second ? 0 : this.hasFailed(node) ? 2 : node.open || asksAll ? 0 : 1;
    return this.nodes.sort((a, b) => rank(a) - rank(b) || this.turnOf(a) - this.turnOf(b));
  }

  async load(node: Node): Promise<void> {
    const { topology } = this;
    const version = ++this.version;
    this.askedAt.set(node, version);
    try {
      const ranges = await this.fetch(node);
      if (topology.membership.recognises(ranges) || this.wasRedirectedTo(node)) {
        const doubt = this.arbiter.doubtIn(node, ranges);
        if (doubt && !(await this.arbiter.confirm(node, doubt)))
          throw noMap(node, 'has a map that the other nodes contradict');
        // While the vote went on, a node that is cut off may have repeated the old map.
        if (doubt && this.changedVersion < version) this.appliedVersion = this.changedVersion;
        const isNews = this.adopt(node, ranges, version);
        if (topology.standalone) this.checkup.askRole(node);
        // By then a connection that was made only for the map has been closed.
        else setImmediate(() => this.checkup.askState(isNews || this.isTroubled() ? undefined : node));
      } else if (!(await this.arbitrate(node, ranges, this.mayBeMember(node)))) {
        node.endpoint.reconnect();
        throw noMap(node, 'is not a node of this cluster');
      }
      this.failures.delete(node);
    } catch (error) {
      const failure = error as SlotwiseError;
      this.failures.set(node, failure);
      if (node.counters.connects === 0) this.restsUntil.set(node, now() + UNREACHED_REST_MS);
      // A name may have come to stand for another server, and a login may have lapsed.
      if ((!node.busy && !topology.shards.has(node)) || failure.code === 'NOAUTH') node.hangUp();
      if (isRejection(failure) || failure.code === 'NOPERM') this.rejection = failure;
      throw failure;
    }
  }

  /** The cluster may have been replaced, and then no node would ever pass the handshake. */
  onStranger(node: Node, ranges: ServedRange[]): void {
    const { seeds, ids } = this.topology;
    // A seed is the user's word for where the cluster is. An address in an old map is nobody's.
    const mayLead = seeds.includes(node) || !ids.has(node);
    if (!mayLead || this.isArbitrating || !this.isFit(node, ranges)) return;
    this.isArbitrating = true;
    void this.arbitrate(node, ranges, false).finally(() => {
      this.isArbitrating = false;
    });
  }

  onRefreshed(): boolean {
    const { loaded } = this.topology;
    if (this.rejection && !loaded) this.listener.onHopeless(undefined, this.rejection);
    this.rejection = undefined;
    const troubled = this.isTroubled();
    if (troubled) {
      this.promotionPoller.start();
      this.lookForUnreachable();
    }
    return !loaded || troubled;
  }

  failoverCandidates(): Node[] {
    const candidates: Node[] = [];
    for (const { primary, replicas } of this.topology.shards.values()) {
      if (primary.stuck || (primary.failure && this.listener.isWaitingFor(primary)))
        candidates.push(...replicas);
    }
    return candidates;
  }

  onPromoted(node: Node): Promise<void> {
    return this.load(node);
  }

  private get nodes(): Node[] {
    return [...this.topology.nodes.values()];
  }

  private get isPolled(): boolean {
    return now() < this.polledUntil;
  }

  /** A connection that was made only for this is closed again, unless polls need it. */
  private async fetch(node: Node): Promise<ServedRange[]> {
    const { topology } = this;
    const isKept = node.open !== undefined || (this.isPolled && node === this.secondSource());
    const isBrief = !isKept && this.nodes.some(({ open }) => open);
    try {
      if (node.open && node.open === this.loneConnection) return standaloneMap(node.address);
      const mayBeAlone = this.isOnlySeed(node) && (topology.standalone || !topology.loaded);
      const answer = topology.hasOneSlot
        ? assumeMap(node)
        : fetchMap(node, (announced) => topology.reach(announced), mayBeAlone);
      const ranges = await (topology.loaded
        ? answer
        : withPortCheck(node, topology.context.connection, answer));
      if (this.isFit(node, ranges)) return ranges;
      throw noMap(node, 'is not in a cluster. A standalone server must be the only seed', 'HANDSHAKE');
    } finally {
      // The map is applied first, since it may give the node something to do.
      if (isBrief) setImmediate(() => this.release(node));
    }
  }

  private release(node: Node): void {
    if (!node.busy && !this.listener.isWaitingFor(node) && !this.failoverCandidates().includes(node))
      node.hangUp();
  }

  private isFit(node: Node, ranges: ServedRange[]): boolean {
    return !isStandalone(ranges) || this.isOnlySeed(node);
  }

  private isOnlySeed(node: Node): boolean {
    const { seeds } = this.topology;
    return seeds.length === 1 && node === seeds[0];
  }

  /** Returns whether the map is news. One that was asked for before the present one is not applied. */
  private adopt(source: Node, ranges: ServedRange[], version: number): boolean {
    if (version < this.appliedVersion || this.topology.closed) return false;
    this.appliedVersion = version;
    this.rangeCount = ranges.length;
    this.arbiter.onAdopted(source, ranges);
    this.loneConnection = isStandalone(ranges) && !ranges[0]?.hidesCluster ? source.open : undefined;
    const isNews = this.topology.apply(ranges, version);
    if (isNews) this.changedVersion = version;
    return isNews;
  }

  /** Settles whose map holds, and returns whether this one has turned out to be the cluster's. */
  private async arbitrate(node: Node, ranges: ServedRange[], isMember: boolean): Promise<boolean> {
    const version = ++this.version;
    const { arbiter } = this;
    const chosen = await (isMember
      ? arbiter.chooseAmongMembers(node, ranges)
      : arbiter.chooseAgainstOutsider(node, ranges));
    // With every member gone, whatever has been applied meanwhile is a map of the past.
    if (chosen) this.adopt(node, chosen, chosen === ranges && !isMember ? ++this.version : version);
    return this.topology.membership.recognises(ranges);
  }

  /** Where ids cannot be checked, a seed that the map leaves out cannot be told from a node with no slots. */
  private mayBeMember(node: Node): boolean {
    const { ids, membership } = this.topology;
    return ids.has(node) || !membership.isVerifiable;
  }

  /** Whether a node of the cluster has named it as a slot's owner just now. */
  private wasRedirectedTo(node: Node): boolean {
    return !this.topology.ids.has(node) && now() < (this.vouchedUntil.get(node) ?? 0);
  }

  /**
   * A node that is cut off from the rest goes on giving its old map, so a client with one connection needs
   * another source. A replica is the first to know that its primary has been replaced.
   */
  private secondSource(): Node | undefined {
    const { shards, ids } = this.topology;
    const [only, another] = this.nodes.filter((node) => node.open && !this.failures.has(node));
    if (only === undefined || another) return undefined;
    const others = [...(shards.get(only)?.replicas ?? []), ...ids.keys()].filter(
      (node) => node !== only && now() >= (this.restsUntil.get(node) ?? 0),
    );
    return (
      others.find((node) => !this.hasFailed(node)) ??
      others.sort((a, b) => this.turnOf(a) - this.turnOf(b))[0]
    );
  }

  private turnOf(node: Node): number {
    return this.askedAt.get(node) ?? 0;
  }

  private hasFailed(node: Node): boolean {
    return node.failure !== undefined || this.failures.has(node);
  }

  private isTroubled(): boolean {
    return this.listener.isWaitingFor() || this.nodes.some(({ stuck }) => stuck);
  }

  private lookForUnreachable(): void {
    const neverReached = [...this.topology.ids].filter(
      ([node]) => node.failure && !node.wasReached && this.listener.isWaitingFor(node),
    );
    const witness = this.nodes.find(({ open }) => open);
    if (witness && neverReached.length > 0) void this.reachability.check(new Map(neverReached), witness);
  }
}
