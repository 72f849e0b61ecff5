import type { Address } from '../base/address';
import type { SlotwiseError } from '../base/errors';
import { isText, unexpectedReply } from '../commands/replies';
import type { Connection } from '../connection/connection';
import type { PendingCommand } from '../connection/matcher';
import type { NodeContext } from '../nodes/node';
import { PushConnection, type PushListener } from '../nodes/push-connection';
import { type Field, Frame } from '../protocol/encode';
import type { RawReply } from '../protocol/reader';
import { retryableErrorIn } from '../routing/retry-table';
import { channelId, type Kind, type Topic } from './topic';

export interface SubscriberListener {
  onMessage(from: Subscriber, kind: Kind, topic: Field, channel: Field, message: Field): void;
  /** The server dropped a sharded channel unasked. */
  onDropped(from: Subscriber, channel: Field): void;
  onSubscriberChange(subscriber: Subscriber, wasLost: boolean, error: SlotwiseError | undefined): void;
}

/** One command about one topic, so that it has one reply. */
class Change implements PendingCommand {
  readonly frame: Frame;
  replies = 1;
  readonly buffers = false;
  readonly asking = false;
  readonly settled = false;
  written = false;

  constructor(
    word: string,
    readonly topic: Topic,
    readonly onReply: (reply: RawReply) => void,
    readonly onLost: () => void,
  ) {
    this.frame = new Frame(word, [topic.name]);
  }
}

/** The one connection to a node that carries all the subscriptions there. */
export class Subscriber implements PushListener {
  readonly pushConnection: PushConnection;
  /** Those that it has been asked for. */
  readonly topics = new Set<Topic>();
  private connection: Connection | undefined = undefined;

  constructor(
    readonly address: Address,
    context: NodeContext,
    private readonly listener: SubscriberListener,
  ) {
    this.pushConnection = new PushConnection(address, context, this);
  }

  /** `answered` is given the server's error, if any. It is not called if the connection is lost. */
  subscribe(topic: Topic, answered: (error: Error | undefined) => void): void {
    const onReply = (reply: RawReply): void => answered(reply instanceof Error ? reply : undefined);
    this.connection?.send(new Change(topic.kind, topic, onReply, () => {}));
  }

  unsubscribe(topic: Topic): Promise<void> {
    const word = topic.kind.replace('SUB', 'UNSUB');
    return new Promise((resolve) => {
      if (this.connection) this.connection.send(new Change(word, topic, () => resolve(), resolve));
      else resolve();
    });
  }

  onConnectionChange(error: SlotwiseError | undefined): void {
    const wasLost = this.connection !== undefined && this.connection !== this.pushConnection.connection;
    this.connection = this.pushConnection.connection;
    this.listener.onSubscriberChange(this, wasLost, error);
  }

  onPush(reply: RawReply, connection: Connection): boolean {
    if (reply instanceof Error) return this.isStray(reply, connection);
    const [type, first, second, third] = Array.isArray(reply) ? reply : [];
    const word = typeof type === 'string' ? type : String(type);
    if (isText(first) && isText(second)) {
      if (word === 'message') this.listener.onMessage(this, 'SUBSCRIBE', first, first, second);
      else if (word === 'smessage') this.listener.onMessage(this, 'SSUBSCRIBE', first, first, second);
      else if (word === 'pmessage' && isText(third))
        this.listener.onMessage(this, 'PSUBSCRIBE', first, second, third);
      else throw unexpectedReply('a subscription');
      return true;
    }
    if (isText(first) && typeof second === 'number')
      return !this.answersOldest(word.toUpperCase(), first, connection);
    // What is left answers a PING or a login.
    if (connection.oldest instanceof Change || (Array.isArray(reply) && word !== 'pong'))
      throw unexpectedReply('a subscription');
    return false;
  }

  private answersOldest(word: string, name: Field, connection: Connection): boolean {
    const { oldest } = connection;
    if (oldest instanceof Change && oldest.frame.word === word && oldest.topic.id === channelId(name))
      return true;
    if (word === 'SUNSUBSCRIBE') this.listener.onDropped(this, name);
    else connection.destroy(connection.lost('its replies are out of step'));
    return false;
  }

  /** A `sunsubscribe` that came unasked can pass for the reply to ours, which then follows as a redirect. */
  private isStray(error: Error, { oldest }: Connection): boolean {
    const retryable = retryableErrorIn(error, this.address);
    return retryable?.kind === 'MOVED' && !(oldest instanceof Change && oldest.topic.slot === retryable.slot);
  }
}
