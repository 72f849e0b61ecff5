import { now } from '../base/deadlines';
import type { SlotwiseError } from '../base/errors';
import { ask } from '../connection/ask';
import { isRejection } from '../connection/handshake';
import type { Node } from '../nodes/node';
import type { Field } from '../protocol/encode';
import { serverError } from '../protocol/replies';
import { refusalIn } from '../routing/refusal';
import type { Topology } from '../topology/topology';
import { Subscriber, type SubscriberListener } from './subscriber';
import { channelId, isLocalChannel, type Kind, type Topic } from './topic';

/** How often connections are pinged, and topics that are not live are tried again. */
const TICK_MS = 200;
/** The map is polled, since nothing tells a subscriber of a new primary, or that its own node has left. */
const POLL_TICKS = 3;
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
  /** Once any name or listener needs bytes, messages are read as bytes. */
  needsBuffers = false;
  private readonly subscribers = new Map<Node, Subscriber>();
  private readonly unsettled = new Set<Topic>();
  /** The node whose copy of broadcast messages is delivered. */
  private home: Node | undefined = undefined;
  private timer: NodeJS.Timeout | undefined = undefined;
  /** Topics that have left one home, and wait for the next to catch up. */
  private readonly moving = new Set<Topic>();
  private handover: NodeJS.Timeout | undefined = undefined;
  private ticks = 0;
  private closed = false;

  constructor(private readonly topology: Topology) {
    topology.onChange(() => this.reconcileAll());
  }

  /** What holds up a topic, for an error's message. */
  get failure(): SlotwiseError | undefined {
    return [...this.subscribers.values()].find(({ hotline }) => hotline.failure)?.hotline.failure;
  }

  /** Call it whenever a topic's subscriptions change. Resolves once the servers have dropped what they should. */
  update(topic: Topic): Promise<unknown> {
    if (this.closed) return Promise.resolve();
    const isWanted = topic.subscriptions.size > 0;
    if (isWanted) this.topics[topic.kind].set(topic.id, topic);
    else this.topics[topic.kind].delete(topic.id);
    this.timer ??= setInterval(() => this.tick(), TICK_MS).unref();
    if (this.needsBuffers)
      for (const { hotline } of this.subscribers.values()) hotline.connection?.readBuffers();
    return Promise.all(this.reconcile(topic));
  }

  close(): void {
    this.closed = true;
    clearInterval(this.timer);
    clearTimeout(this.handover);
    for (const { hotline } of this.subscribers.values()) hotline.close();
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
    if (this.needsBuffers) subscriber.hotline.connection?.readBuffers();
    if (error && isRejection(error)) {
      for (const topic of this.unsettled) if (this.placesOf(topic).includes(subscriber)) refuse(topic, error);
    }
    if (subscriber.hotline.failure) this.topology.refresh();
    this.reconcileAll();
  }

  private tick(): void {
    for (const topic of this.unsettled) this.reconcile(topic);
    const wanted = new Set([...this.unsettled].flatMap((topic) => this.placesOf(topic)));
    for (const [node, subscriber] of this.subscribers) {
      const { hotline, topics } = subscriber;
      if (topics.size > 0 || wanted.has(subscriber)) {
        hotline.keepAlive();
        if (hotline.failure) this.topology.refresh();
      } else {
        hotline.close();
        this.subscribers.delete(node);
      }
    }
    if (this.unsettled.size > 0 || ++this.ticks % POLL_TICKS === 0) this.topology.refresh();
    if (this.subscribers.size > 0 || this.unsettled.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }

  private reconcileAll(): void {
    for (const topics of Object.values(this.topics))
      for (const topic of topics.values()) this.reconcile(topic);
  }

  /** It stops listening in one place before it starts in another, so that nothing is delivered twice. */
  private reconcile(topic: Topic): Promise<void>[] {
    const places = this.placesOf(topic);
    const home = topic.isBroadcast ? places[0] : undefined;
    const leaving: Promise<void>[] = [];
    for (const holder of topic.holders.keys()) {
      const isLeaving = !places.includes(holder);
      // A new home may still be sending what the old one has delivered, until it confirms again.
      if (isLeaving || (holder === home && home !== topic.home)) this.forget(topic, holder);
      if (isLeaving) leaving.push(holder.unsubscribe(topic));
    }
    if (home && topic.home && home !== topic.home) this.awaitHandover(topic, home);
    topic.home = home;
    for (const place of places) {
      if (topic.holders.has(place)) continue;
      if (!place.hotline.working) place.hotline.keepAlive();
      else if (topic.retryAt <= now() && !this.moving.has(topic)) this.request(topic, place);
    }
    this.setLive(topic, places.length > 0 && places.every((place) => topic.holders.get(place)?.confirmed));
    return leaving;
  }

  /** A node that has stalled may read a new subscription ahead of its backlog, so it must answer a ping first. */
  private awaitHandover(topic: Topic, home: Subscriber): void {
    this.moving.add(topic);
    clearTimeout(this.handover);
    const timer = setTimeout(async () => {
      const { connection } = home.hotline;
      if (connection) await ask(connection, ['PING']).catch(() => {});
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

  /** Where a topic should be held. Its home comes first. */
  private placesOf({ subscriptions, slot, isEverywhere, isBroadcast }: Topic): Subscriber[] {
    if (subscriptions.size === 0) return [];
    const { owners, shards } = this.topology;
    const nodes = slot !== undefined ? [owners[slot]] : [isBroadcast ? this.chooseHome() : undefined];
    if (isEverywhere) nodes.push(...[...shards.keys()].filter((node) => node !== nodes[0]));
    return nodes.flatMap((node) => (node ? this.subscriberAt(node) : []));
  }

  /** Every node hears a broadcast, so the home moves as soon as it is silent or cannot be dialled again. */
  private chooseHome(): Node | undefined {
    const { shards } = this.topology;
    const isSound = (node: Node): boolean => shards.has(node) && !this.subscribers.get(node)?.hotline.isDown;
    if (this.home && isSound(this.home)) return this.home;
    const choices = [this.topology.anyPrimary(), ...shards.keys()].filter((node) => node && isSound(node));
    const stays = this.home && shards.has(this.home) ? this.home : undefined;
    this.home = choices.find((node) => !node?.failure) ?? choices[0] ?? stays ?? this.topology.anyPrimary();
    return this.home;
  }

  private subscriberAt(node: Node): Subscriber {
    const subscriber =
      this.subscribers.get(node) ?? new Subscriber(node.address, this.topology.context, this);
    this.subscribers.set(node, subscriber);
    return subscriber;
  }

  private request(topic: Topic, place: Subscriber): void {
    const holding = { confirmed: false };
    topic.holders.set(place, holding);
    place.topics.add(topic);
    place.subscribe(topic, (error) => {
      if (topic.holders.get(place) !== holding) return;
      if (error) this.onRefused(topic, place, error);
      else holding.confirmed = true;
      this.reconcile(topic);
    });
  }

  private onRefused(topic: Topic, place: Subscriber, error: Error): void {
    this.forget(topic, place);
    const refusal = refusalIn(error, place.address);
    const time = now();
    if (refusal === undefined) {
      topic.retryAt = time + REFUSED_RETRY_MS;
      refuse(topic, serverError(error, { outcome: 'not-applied', command: topic.kind }));
      return;
    }
    // One redirect is followed at once; whatever comes soon after it waits.
    const isPrompt = refusal.kind === 'MOVED' && time > topic.retryAt + RETRY_MS;
    topic.retryAt = isPrompt ? time : time + RETRY_MS;
    if (refusal.kind === 'MOVED') this.topology.follow(refusal.slot, refusal.to);
  }

  private forget(topic: Topic, holder: Subscriber): void {
    topic.holders.delete(holder);
    holder.topics.delete(topic);
    this.setLive(topic, false);
  }
}

/** Fails the calls that still wait for a topic. Those that have had it go on waiting for it to come back. */
function refuse(topic: Topic, error: SlotwiseError): void {
  for (const subscription of topic.subscriptions) subscription.settle?.(error);
}
