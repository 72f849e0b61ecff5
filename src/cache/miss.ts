import type { SlotwiseError } from '../base/errors';
import type { CallSettings } from '../base/options';
import type { Connection } from '../connection/connection';
import type { Node } from '../nodes/node';
import { chain, Frame } from '../protocol/encode';
import type { RawReply } from '../protocol/reader';
import type { Receiver, Request, RequestHooks } from '../routing/request';
import { cacheTime } from './clock';
import { FRESH_MS } from './held-reads';
import type { Read } from './read';
import type { Validity } from './store';
import type { Tracking } from './tracker';

/** When a slot migrates, nothing says that a missing key has been created on the other side. */
const MISSING_KEY_MS = 1000;
const MISSING = -2;
const CACHING = ['CACHING', 'YES'];

export interface MissListener {
  readonly ttlMs: number;
  cover(node: Node, connection: Connection): Tracking | undefined;
  movesOf(slot: number): number;
  /** The miss has ended. It has a validity if its reply may be stored. */
  onEnded(miss: Miss, reply: RawReply, validity: Validity | undefined): void;
}

/** One read that went to the server, for every caller that wants it meanwhile. */
export class Miss implements RequestHooks, Receiver {
  readonly waiters: { receiver: Receiver; index: number }[] = [];
  private tracking: Tracking | undefined = undefined;
  private readonly startedAt = cacheTime();
  private request: Request | undefined = undefined;
  private sentAt = 0;
  private moves = 0;
  private validity: Validity | undefined = undefined;

  constructor(
    private readonly listener: MissListener,
    readonly read: Read,
    readonly settings: CallSettings,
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
    const command = new Frame(spec.word, fields);
    this.request = request;
    // ASKING and CLIENT CACHING each hold only for the command that comes next.
    this.tracking = request.asking ? undefined : this.listener.cover(node, connection);
    this.sentAt = cacheTime() - 1;
    this.moves = this.listener.movesOf(request.slot);
    request.frame = this.tracking
      ? chain(new Frame('CLIENT', CACHING), [
          command,
          ...fields.slice(0, keys.length).map((key) => new Frame('PTTL', [key])),
        ])
      : command;
    return false;
  }

  afterReply(wrapped: RawReply, request: Request): RawReply {
    const { tracking, sentAt, moves } = this;
    this.validity = undefined;
    if (tracking === undefined) return wrapped;
    // The reply is checked against the request's frame.
    request.frame = new Frame(this.read.spec.word, this.read.fields);
    const [caching, reply = null, ...ttls] = wrapped as RawReply[];
    if (caching === 'OK' && ttls.every((ttl) => typeof ttl === 'number')) {
      const lifeMs = ttls.reduce((least, ttl) => Math.min(least, lifeOf(ttl)), this.listener.ttlMs);
      this.validity = { tracking, slot: request.slot, moves, expiresAt: sentAt + lifeMs };
    }
    return reply;
  }

  resolve(reply: unknown): void {
    this.listener.onEnded(this, reply as RawReply, this.validity);
    for (const { receiver, index } of this.waiters) receiver.resolve(reply, index);
  }

  reject(error: SlotwiseError): void {
    this.listener.onEnded(this, null, undefined);
    for (const { receiver, index } of this.waiters) receiver.reject(error, index);
  }
}

function lifeOf(ttl: number): number {
  return ttl === MISSING ? MISSING_KEY_MS : ttl < 0 ? Infinity : ttl;
}
