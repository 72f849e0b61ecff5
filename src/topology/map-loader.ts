import { now } from '../base/deadlines';
import type { SlotwiseError } from '../base/errors';
import { isRejection } from '../connection/handshake';
import type { Node } from '../nodes/node';
import { fetchMap, noMap, withPortCheck } from './fetch-map';
import { Lookout, type Succession } from './lookout';
import { Reachability } from './reachability';
import { type MapSource, Refresher } from './refresher';
import { isStandalone } from './slot-map';
import type { Topology, TopologyListener } from './topology';

/** A map in 16,384 ranges takes tens of milliseconds to read, so it is polled only every three or four seconds. */
const POLL_GAP_MS_FOR_EACH_RANGE = 0.2;

/** Keeps a topology supplied with maps: picks whom to ask, and looks harder while calls wait. */
export class MapLoader implements MapSource, Succession {
  /** Requests for the map are numbered. This is the latest. */
  version = 0;
  private appliedVersion = 0;
  private nextPollAt = 0;
  private readonly askedAt = new WeakMap<Node, number>();
  /** Why each node gave no map when it was last asked. */
  private readonly failures = new WeakMap<Node, SlotwiseError>();
  private rejection: SlotwiseError | undefined = undefined;
  private readonly refresher: Refresher;
  private readonly lookout = new Lookout(this);
  private readonly reachability = new Reachability((node, error) => this.listener.onHopeless(node, error));

  constructor(
    private readonly topology: Topology,
    private readonly listener: TopologyListener,
    refreshIntervalMs: number,
  ) {
    this.refresher = new Refresher(this, refreshIntervalMs);
  }

  refresh(): void {
    this.refresher.request();
  }

  poll(): void {
    if (now() >= this.nextPollAt) this.refresh();
  }

  stop(): void {
    this.refresher.stop();
    this.lookout.stop();
  }

  /** Why a node has given no map. */
  failureOf(node: Node): SlotwiseError {
    return this.failures.get(node) ?? noMap(node, 'has not answered');
  }

  /**
   * Nodes take turns, so that one with an old map cannot mislead for long. While all is well only those
   * already connected are asked. The seeds are always among the candidates, for when every other is gone.
   */
  candidates(): Node[] {
    const troubled = this.isTroubled();
    const rank = (node: Node): number =>
      node.failure || this.failures.has(node) ? 2 : node.open || troubled ? 0 : 1;
    const turn = (node: Node): number => this.askedAt.get(node) ?? 0;
    return this.nodes.sort((a, b) => rank(a) - rank(b) || turn(a) - turn(b));
  }

  async load(node: Node): Promise<void> {
    const { topology } = this;
    const { seeds, context } = topology;
    const version = ++this.version;
    const dialled = node.open === undefined && this.nodes.some(({ open }) => open);
    this.askedAt.set(node, version);
    try {
      const answer = fetchMap(node, (announced) => topology.reach(announced));
      const ranges = await (topology.loaded ? answer : withPortCheck(node, context.connection, answer));
      if (isStandalone(ranges) && (seeds.length > 1 || node !== seeds[0])) {
        throw noMap(node, 'is not in a cluster. A standalone server must be the only seed', 'HANDSHAKE');
      }
      this.failures.delete(node);
      if (version < this.appliedVersion) return;
      this.appliedVersion = version;
      this.nextPollAt = now() + Math.floor(ranges.length * POLL_GAP_MS_FOR_EACH_RANGE);
      topology.apply(ranges, version);
    } catch (error) {
      const failure = error as SlotwiseError;
      this.failures.set(node, failure);
      // A name may have come to stand for another server.
      if (!node.busy && !topology.shards.has(node)) node.hangUp();
      if (isRejection(failure) || failure.code === 'NOPERM') this.rejection = failure;
      throw failure;
    } finally {
      if (dialled && !node.busy && !this.listener.isWaitingFor(node) && !this.heirs().includes(node))
        node.hangUp();
    }
  }

  onRefreshed(): boolean {
    const { loaded } = this.topology;
    if (this.rejection && !loaded) this.listener.onHopeless(undefined, this.rejection);
    this.rejection = undefined;
    const troubled = this.isTroubled();
    if (troubled) {
      this.lookout.start();
      this.lookForUnreachable();
    }
    return !loaded || troubled;
  }

  heirs(): Node[] {
    const heirs: Node[] = [];
    for (const { primary, replicas } of this.topology.shards.values()) {
      if (primary.stuck || (primary.failure && this.listener.isWaitingFor(primary))) heirs.push(...replicas);
    }
    return heirs;
  }

  onPromoted(node: Node): Promise<void> {
    return this.load(node);
  }

  private get nodes(): Node[] {
    return [...this.topology.nodes.values()];
  }

  private isTroubled(): boolean {
    return this.listener.isWaitingFor() || this.nodes.some(({ stuck }) => stuck);
  }

  private lookForUnreachable(): void {
    const neverReached = [...this.topology.ids].filter(
      ([node]) => node.failure && !node.wasReached && this.listener.isWaitingFor(node),
    );
    const witness = this.nodes.find(({ open }) => open);
    if (witness && neverReached.length > 0) void this.reachability.look(new Map(neverReached), witness);
  }
}
