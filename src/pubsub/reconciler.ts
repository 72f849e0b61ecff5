import type { SlotwiseError } from '../base/errors';
import { clearInterval, clearTimeout, now, setImmediate, setInterval, setTimeout } from '../base/timers';
import { sendDirect } from '../connection/connection';
import { isRejection } from '../connection/handshake';
import type { PushConnection } from '../nodes/push-connection';
import type { Field } from '../protocol/encode';
import { serverError } from '../protocol/reader';
import { retryableErrorIn } from '../routing/retry-table';
import type { Topology } from '../topology/topology';
import { Placement } from './placement';
import type { Subscriber, SubscriberListener } from './subscriber';
import { channelId, isLocalChannel, type Kind, type Topic } from './topic';

/** How often connections are pinged, and topics that are not live are tried again. */
const TICK_MS = 200;
const RETRY_MS = 100;
const REFUSED_RETRY_MS = 1000;
/** Time for a new home to get, over the cluster bus, what the old one has delivered, so that it is not heard again. */
const HANDOVER_MS = 150;

/** Brings what the servers have confirmed into line with what is wanted. Nothing else subscribes or unsubscribes. */
export class Reconciler implements SubscriberListener {
  readonly topics: Record<Kind, Map<string, Topic>> = {
    SUBSCRIBE: new Map(),
    PSUBSCRIBE: new Map(),
    SSUBSCRIBE: new Map(),
  };
  private readonly placement: Placement;
  private readonly unsettled = new Set<Topic>();
  private needsBuffers = false;
  private review: NodeJS.Immediate | undefined = undefined;
  /** The topics that the next review looks at, or all that a change of connection can concern. */
  private toReview: Set<Topic> | 'all' = new Set();
  private timer: NodeJS.Timeout | undefined = undefined;
  /** Topics that have left one home, and wait for the next to catch up. */
  private readonly moving = new Set<Topic>();
  private handover: NodeJS.Timeout | undefined = undefined;
  private closed = false;

  constructor(
    private readonly topology: Topology,
    private readonly onConnectionChange: () => void,
  ) {
    this.placement = new Placement(topology, this);
    topology.onChange(() => this.reconcileAll());
  }

  /** What holds up a topic, for an error's message. */
  get failure(): SlotwiseError | undefined {
    return this.pushConnections.find(({ failure }) => failure)?.failure;
  }

  private get pushConnections(): PushConnection[] {
    return Array.from(this.placement.subscribers.values(), ({ pushConnection }) => pushConnection);
  }

  /** Whether a node that must confirm the topic is known to be down, or there is none. */
  isUnavailable(topic: Topic): boolean {
    const places = [...this.placement.placesOf(topic)];
    return (
      places.length === 0 ||
      places.some(
        ({ pushConnection, address }) =>
          pushConnection.isDown || (!pushConnection.working && this.topology.nodeAt(address).isDown),
      )
    );
  }

  /** Once any name or listener needs bytes, all messages are read as bytes. */
  readBuffers(): void {
    if (this.needsBuffers) return;
    this.needsBuffers = true;
    for (const pushConnection of this.pushConnections) readBuffers(pushConnection);
  }

  /** Call it whenever a topic's subscriptions change. Each promise is a server's dropping it. */
  update(topic: Topic): Promise<void>[] {
    if (this.closed) return [];
    const isWanted = topic.subscriptions.size > 0;
    if (isWanted) this.topics[topic.kind].set(topic.id, topic);
    else this.topics[topic.kind].delete(topic.id);
    this.timer ??= setInterval(() => this.tick(), TICK_MS).unref();
    return this.reconcile(topic);
  }

  close(): void {
    this.closed = true;
    clearInterval(this.timer);
    clearTimeout(this.handover);
    for (const pushConnection of this.pushConnections) pushConnection.close();
    for (const topics of Object.values(this.topics)) topics.clear();
  }

  onMessage(from: Subscriber, kind: Kind, name: Field, channel: Field, message: Field): void {
    const topic = this.topics[kind].get(channelId(name));
    if (topic === undefined || !topic.holders.get(from)?.confirmed) return;
    if (topic.isBroadcast && from !== topic.home && !isLocalChannel(channelId(channel))) return;
    const { subscriptions } = topic;
    const shared = subscriptions.size > 1;
    // A listener may subscribe or unsubscribe, and the message is only for those that were there and still are.
    for (const subscription of [...subscriptions]) {
      if (!shared || subscriptions.has(subscription)) subscription.deliver(message, channel, shared);
    }
  }

  onDropped(from: Subscriber, channel: Field): void {
    const topic = this.topics.SSUBSCRIBE.get(channelId(channel));
    if (!topic?.holders.get(from)?.confirmed) return;
    this.forget(topic, from);
    this.reconcile(topic);
  }

  onSubscriberChange(subscriber: Subscriber, wasLost: boolean, error: SlotwiseError | undefined): void {
    if (wasLost) for (const topic of subscriber.topics) this.forget(topic, subscriber);
    if (this.needsBuffers) readBuffers(subscriber.pushConnection);
    if (error && isRejection(error)) {
      for (const topic of this.unsettled)
        if (this.placement.placesOf(topic).has(subscriber)) refuse(topic, error);
    }
    if (subscriber.pushConnection.failure) this.topology.refresh();
    this.reviewSoon('all');
    this.onConnectionChange();
  }

  private tick(): void {
    for (const topic of this.unsettled) this.reconcile(topic);
    if (this.placement.isHomeCutOff) this.reviewSoon('all');
    this.placement.closeUnused(this.unsettled);
    const { pushConnections } = this;
    for (const pushConnection of pushConnections) {
      pushConnection.keepAlive();
      if (pushConnection.failure) this.topology.refresh();
    }
    if (this.unsettled.size > 0) this.topology.refresh();
    // Nothing tells a subscriber of a new primary, or that its own node has left.
    if (pushConnections.length > 0) this.topology.poll();
    if (pushConnections.length > 0 || this.unsettled.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }

  /** What many nodes say in one turn of the event loop is dealt with once, or the work would be their square. */
  private reviewSoon(topic: Topic | 'all'): void {
    if (topic === 'all') this.toReview = topic;
    else if (this.toReview !== 'all') this.toReview.add(topic);
    this.review ??= setImmediate(() => {
      const topics = this.toReview === 'all' ? [...this.unsettled, ...this.awayFromHome()] : this.toReview;
      this.review = undefined;
      this.toReview = new Set();
      if (!this.closed) for (const topic of topics) this.reconcile(topic);
    });
  }

  /** The live topics that are heard through another node than they should be. */
  private awayFromHome(): Topic[] {
    const { SUBSCRIBE, PSUBSCRIBE } = this.topics;
    const broadcasts = [...SUBSCRIBE.values(), ...PSUBSCRIBE.values()].filter(
      ({ isBroadcast }) => isBroadcast,
    );
    const home = broadcasts.length > 0 && this.placement.home();
    return broadcasts.filter((topic) => topic.live && topic.home !== home);
  }

  private reconcileAll(): void {
    for (const topics of Object.values(this.topics))
      for (const topic of topics.values()) this.reconcile(topic);
  }

  /** It stops listening in one place before it starts in another, so that nothing is delivered twice. */
  private reconcile(topic: Topic): Promise<void>[] {
    const places = this.placement.placesOf(topic);
    const [home] = topic.isBroadcast ? places : [];
    const leaving: Promise<void>[] = [];
    for (const holder of topic.holders.keys()) {
      const isLeaving = !places.has(holder);
      // A new home may still be sending what the old one has delivered, until it confirms again.
      if (isLeaving || (holder === home && home !== topic.home)) this.forget(topic, holder);
      if (isLeaving) leaving.push(holder.unsubscribe(topic));
    }
    if (home && topic.home && home !== topic.home) this.awaitHandover(topic, home);
    topic.home = home;
    let live = places.size > 0;
    for (const place of places) {
      const holding = topic.holders.get(place);
      live &&= holding?.confirmed === true;
      if (holding) continue;
      if (!place.pushConnection.working) place.pushConnection.keepAlive();
      else if (topic.retryAt <= now() && !this.moving.has(topic)) this.request(topic, place);
    }
    this.setLive(topic, live);
    return leaving;
  }

  /** A node that has stalled may read a new subscription ahead of its backlog, so it must answer a ping first. */
  private awaitHandover(topic: Topic, home: Subscriber): void {
    this.moving.add(topic);
    clearTimeout(this.handover);
    const timer = setTimeout(async () => {
      const { connection } = home.pushConnection;
      if (connection) await sendDirect(connection, ['PING']).catch(() => {});
      if (this.handover !== timer) return;
      this.moving.clear();
      this.reconcileAll();
    }, HANDOVER_MS).unref();
    this.handover = timer;
  }

  private setLive(topic: Topic, live: boolean): void {
    if (live || topic.subscriptions.size === 0) this.unsettled.delete(topic);
    else this.unsettled.add(topic);
    if (live === topic.live) return;
    topic.live = live;
    if (live) for (const subscription of topic.subscriptions) subscription.onLive(topic);
  }

  private request(topic: Topic, place: Subscriber): void {
    const holding = { confirmed: false };
    topic.holders.set(place, holding);
    place.topics.add(topic);
    place.subscribe(topic, (error) => {
      if (topic.holders.get(place) !== holding) return;
      if (error) this.onRefused(topic, place, error);
      else holding.confirmed = true;
      if (topic.isEverywhere) this.reviewSoon(topic);
      else this.reconcile(topic);
    });
  }

  private onRefused(topic: Topic, place: Subscriber, error: Error): void {
    this.forget(topic, place);
    const retryable = retryableErrorIn(error, place.address);
    const time = now();
    if (retryable === undefined) {
      topic.retryAt = time + REFUSED_RETRY_MS;
      refuse(topic, serverError(error, { outcome: 'not-applied', command: topic.kind }));
      return;
    }
    if (retryable.kind === 'unavailable' && !retryable.mapIsSuspect)
      this.topology.nodeAt(place.address).exclude();
    // One redirect is followed at once; whatever comes soon after it waits.
    const isPrompt = retryable.kind === 'MOVED' && time > topic.retryAt + RETRY_MS;
    topic.retryAt = isPrompt ? time : time + RETRY_MS;
    if (retryable.kind === 'MOVED') this.topology.follow(retryable.slot, retryable.to, place.address);
  }

  private forget(topic: Topic, holder: Subscriber): void {
    topic.holders.delete(holder);
    holder.topics.delete(topic);
    this.setLive(topic, false);
  }
}

function readBuffers({ connection }: PushConnection): void {
  if (connection) connection.reader.alwaysBuffers = 'everywhere';
}

/** Fails the calls that still wait for a topic. Those that have had it go on waiting for it to come back. */
function refuse(topic: Topic, error: SlotwiseError): void {
  for (const subscription of topic.subscriptions) subscription.settle?.(error);
}
