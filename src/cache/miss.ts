import type { SlotwiseError } from '../base/errors';
import type { CallSettings } from '../base/options';
import type { Connection } from '../connection/connection';
import type { Node } from '../nodes/node';
import { type Field, Frame } from '../protocol/encode';
import { errorCode, type RawReply } from '../protocol/reader';
import { type Receiver, type Request, type RequestHooks, Resend } from '../routing/request';
import { differsInResp3, inResp2Shape } from './cacheable';
import { cacheTime } from './clock';
import { FRESH_MS } from './held-reads';
import type { Read } from './read';
import type { Validity } from './store';
import type { Tracking } from './tracker';

/** When a slot migrates, nothing says that a missing key has been created on the other side. */
const MISSING_KEY_MS = 1000;
const MISSING = -2;

interface Waiter {
  readonly receiver: Receiver;
  readonly index: number;
}

const NOBODY: Waiter[] = [];

export interface MissListener {
  readonly ttlMs: number;
  /** The tracking on whose connection this attempt may go, instead of the node's shared one. */
  cover(request: Request, node: Node, shared: Connection): Tracking | undefined;
  /** It may wait for a whole migration, and what follows on its keys need not. */
  onHeldUp(request: Request): void;
  movesOf(slot: number): number;
  /** The miss has ended. It has a validity if its reply may be stored. */
  onEnded(miss: Miss, reply: RawReply, validity: Validity | undefined): void;
}

/** One read that went to the server, for every caller that wants it meanwhile. */
export class Miss implements RequestHooks, Receiver {
  waiters: Waiter[] = [];
  private tracking: Tracking | undefined = undefined;
  private request: Request | undefined = undefined;
  private sentAt = 0;
  private moves = 0;
  private validity: Validity | undefined = undefined;
  /** Set on a read that must be made over RESP2, once a first attempt has had its key tracked. */
  private isKeyTracked = false;

  constructor(
    private readonly listener: MissListener,
    readonly read: Read,
    readonly settings: CallSettings,
    private readonly startedAt: number,
  ) {}

  /** Whether its reply will be as good as that of a read made at this time, whatever became of the key. */
  isAsNewAs(time: number): boolean {
    return this.request?.written !== true || time - this.sentAt <= FRESH_MS;
  }

  /** Whether word of a change to its keys may be held up on the way here. */
  mayBeBehind(time: number): boolean {
    return this.tracking !== undefined && time >= this.tracking.trustedUntil;
  }

  /** Whether a caller who joins now would be waited for, all but a sliver, for as long as it asks. */
  suits({ timeoutMs, outageMs }: CallSettings): boolean {
    const leftMs = this.settings.timeoutMs - (cacheTime() - this.startedAt);
    return leftMs >= timeoutMs * 0.95 && outageMs === this.settings.outageMs;
  }

  /** The server announces an expiry only when it comes across the key, so the read asks when that is due. */
  beforeSend(request: Request, node: Node, connection: Connection): boolean {
    const { spec, fields, keys } = this.read;
    this.request = request;
    this.tracking = this.isKeyTracked ? undefined : this.listener.cover(request, node, connection);
    this.sentAt = cacheTime() - 1;
    this.moves = this.listener.movesOf(request.slot);
    if (request.asking || !this.isKeyTracked) this.validity = undefined;
    const command = new Frame(spec.word, fields);
    request.frame = this.tracking && differsInResp3(this.read) ? new Frame('PING', []) : command;
    if (this.tracking === undefined) return false;
    for (let i = 0, last = request.frame; i < keys.length; i++, last = last.next)
      last.next = new Frame('PTTL', [fields[i] as Field]);
    return false;
  }

  carry(request: Request, _shared: Connection, eager: boolean): boolean {
    this.tracking?.connection.send(request, eager);
    return this.tracking !== undefined;
  }

  afterReply(wrapped: RawReply, request: Request): RawReply | Resend {
    const { tracking, sentAt, moves, read } = this;
    if (tracking === undefined) return wrapped;
    // The reply is checked against the request's frame.
    request.frame = new Frame(read.spec.word, read.fields);
    const replies = wrapped as RawReply[];
    let lifeMs = this.listener.ttlMs;
    for (let i = 1; i < replies.length; i++) lifeMs = Math.min(lifeMs, lifeOf(replies[i] as RawReply));
    this.validity =
      lifeMs > 0 ? { tracking, slot: request.slot, moves, expiresAt: sentAt + lifeMs } : undefined;
    const [reply = null, expiry] = replies;
    if (reply instanceof Error && errorCode(reply) === 'TRYAGAIN') this.listener.onHeldUp(request);
    if (!(reply instanceof Error))
      tracking.refusal =
        expiry instanceof Error ? `${tracking.connection.label} refused PTTL: ${expiry.message}` : undefined;
    this.isKeyTracked = differsInResp3(read);
    return this.isKeyTracked ? Resend.Now : inResp2Shape(read, reply);
  }

  resolve(reply: unknown): void {
    this.listener.onEnded(this, reply as RawReply, this.validity);
    for (const { receiver, index } of this.release()) receiver.resolve(reply, index);
  }

  reject(error: SlotwiseError): void {
    this.listener.onEnded(this, null, undefined);
    for (const { receiver, index } of this.release()) receiver.reject(error, index);
  }

  /** Gives the waiters. A busy Map keeps its deleted entries until the next full collection, so this must keep little. */
  private release(): Waiter[] {
    const { waiters } = this;
    this.waiters = NOBODY;
    this.request = this.validity = undefined;
    return waiters;
  }
}

function lifeOf(ttl: RawReply): number {
  if (typeof ttl !== 'number') return 0;
  return ttl === MISSING ? MISSING_KEY_MS : ttl < 0 ? Infinity : ttl;
}
