import type { Node } from '../nodes/node';
import type { Topology } from '../topology/topology';
import { Subscriber, type SubscriberListener } from './subscriber';
import type { Topic } from './topic';

/** Says on which nodes each topic belongs, and keeps a subscriber for each such node. */
export class Placement {
  readonly subscribers = new Map<Node, Subscriber>();
  /** The node whose copy of broadcast messages is delivered. */
  private homeNode: Node | undefined = undefined;
  private homeShard: object | undefined = undefined;

  constructor(
    private readonly topology: Topology,
    private readonly listener: SubscriberListener,
  ) {}

  /** Where broadcasts are to be heard, whether or not any topic is held there yet. */
  home(): Subscriber | undefined {
    const node = this.chooseHome();
    return node && this.subscriberAt(node);
  }

  /** Whether the home is a node that no longer hears the others. */
  get isHomeCutOff(): boolean {
    return this.homeNode !== undefined && this.topology.isCutOff(this.homeNode);
  }

  /** Where a topic should be held. Its home comes first. */
  placesOf({ subscriptions, slot, isEverywhere, isBroadcast }: Topic): Set<Subscriber> {
    const places = new Set<Subscriber>();
    if (subscriptions.size === 0) return places;
    const { owners, shards } = this.topology;
    const first = slot !== undefined ? owners[slot] : isBroadcast ? this.chooseHome() : undefined;
    if (first) places.add(this.subscriberAt(first));
    if (isEverywhere) for (const primary of shards.keys()) places.add(this.subscriberAt(primary));
    return places;
  }

  /** Closes the subscribers that hold nothing, unless one of these topics is on its way there. */
  closeUnused(awaited: Iterable<Topic>): void {
    const unused = new Set([...this.subscribers.values()].filter(({ topics }) => topics.size === 0));
    for (const topic of awaited) {
      if (unused.size === 0) return;
      for (const place of this.placesOf(topic)) unused.delete(place);
    }
    for (const [node, subscriber] of this.subscribers) {
      // Closed now, a far node would never be heard, and would be dialled again and again.
      if (!unused.has(subscriber) || subscriber.pushConnection.isDialling) continue;
      subscriber.pushConnection.close();
      this.subscribers.delete(node);
    }
  }

  /** Every node hears a broadcast, so the home moves as soon as it is silent, cut off or cannot be dialled again. */
  private chooseHome(): Node | undefined {
    const { topology, homeNode } = this;
    const { shards } = topology;
    const isSound = (node: Node): boolean => {
      const subscriber = this.subscribers.get(node);
      // A busy node will yet deliver what it has been asked for, so it is left only while it holds nothing.
      if (node.isExcluded && !subscriber?.topics.size) return false;
      return shards.has(node) && !topology.isCutOff(node) && !subscriber?.pushConnection.isFailing;
    };
    if (homeNode && isSound(homeNode)) return homeNode;
    // A replica that has just been promoted is surely in touch with the cluster.
    const successor = [...shards.keys()].find(({ shardId }) => shardId === this.homeShard);
    const choices = [successor, topology.anyPrimary(), ...shards.keys()].filter(
      (node) => node && isSound(node),
    );
    const stays = homeNode && shards.has(homeNode) ? homeNode : undefined;
    const next = choices.find((node) => !node?.failure) ?? choices[0] ?? stays ?? topology.anyPrimary();
    if (stays && next && !this.mayLeave(stays, next)) return stays;
    this.homeNode = next;
    this.homeShard = this.homeNode?.shardId;
    return this.homeNode;
  }

  /** A silence may be the link's, and then the other nodes are no quicker. So a silent home stays until another answers. */
  private mayLeave(home: Node, next: Node): boolean {
    const present = this.subscribers.get(home)?.pushConnection;
    const isSilent = present?.isFailing && (present.connection !== undefined || present.isDialling);
    if (!isSilent) return true;
    const { pushConnection } = this.subscriberAt(next);
    if (!pushConnection.working) pushConnection.keepAlive();
    return pushConnection.working;
  }

  private subscriberAt(node: Node): Subscriber {
    const subscriber =
      this.subscribers.get(node) ?? new Subscriber(node.address, this.topology.context, this.listener);
    this.subscribers.set(node, subscriber);
    return subscriber;
  }
}
