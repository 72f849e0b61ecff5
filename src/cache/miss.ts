import { now } from '../base/deadlines';
import type { SlotwiseError } from '../base/errors';
import type { Connection } from '../connection/connection';
import type { Node } from '../nodes/node';
import { chain, type Field, Frame } from '../protocol/encode';
import type { RawReply } from '../protocol/replies';
import type { Envelope, Receiver, Request } from '../routing/request';
import type { Provenance } from './store';
import type { Tracking } from './tracker';

/** When a slot migrates, nothing says that a missing key has been created on the other side. */
const MISSING_KEY_MS = 1000;
const MISSING = -2;
const CACHING = ['CACHING', 'YES'];

export interface Filler {
  readonly ttlMs: number;
  cover(node: Node, connection: Connection): Tracking | undefined;
  movesOf(slot: number): number;
  /** The miss has ended. It has a provenance if its reply may be stored. */
  onEnded(miss: Miss, reply: RawReply, provenance: Provenance | undefined): void;
}

/** One read that went to the server, for every caller that wants it meanwhile. */
export class Miss implements Envelope, Receiver {
  readonly waiters: { receiver: Receiver; index: number }[] = [];
  private tracking: Tracking | undefined = undefined;
  private readonly startedAt = now();
  private sentAt = 0;
  private moves = 0;
  private provenance: Provenance | undefined = undefined;

  constructor(
    private readonly filler: Filler,
    readonly key: string,
    readonly read: string,
    private readonly word: string,
    private readonly fields: readonly Field[],
    readonly timeoutMs: number,
  ) {}

  /** Whether a caller who joins now would be waited for, all but a sliver, for as long as it asks. */
  suits(timeoutMs: number): boolean {
    return this.timeoutMs - (now() - this.startedAt) >= timeoutMs * 0.95;
  }

  /** The server announces an expiry only when it comes across the key, so the read asks when that is due. */
  prepare(request: Request, node: Node, connection: Connection): boolean {
    const command = new Frame(this.word, this.fields);
    // ASKING and CLIENT CACHING each hold only for the command that comes next.
    this.tracking = request.asking ? undefined : this.filler.cover(node, connection);
    this.sentAt = now() - 1;
    this.moves = this.filler.movesOf(request.slot);
    request.replies = this.tracking ? 3 : 1;
    request.frame = this.tracking
      ? chain(new Frame('CLIENT', CACHING), [command, new Frame('PTTL', this.fields.slice(0, 1))])
      : command;
    return false;
  }

  open(sealed: RawReply, { slot }: Request): RawReply {
    const { tracking, sentAt, moves } = this;
    this.provenance = undefined;
    if (tracking === undefined) return sealed;
    const [caching, reply = null, ttl] = sealed as RawReply[];
    if (caching === 'OK' && typeof ttl === 'number') {
      const lifeMs = ttl === MISSING ? MISSING_KEY_MS : ttl < 0 ? Infinity : ttl;
      this.provenance = { tracking, slot, moves, expiresAt: sentAt + Math.min(lifeMs, this.filler.ttlMs) };
    }
    return reply;
  }

  resolve(reply: unknown): void {
    this.filler.onEnded(this, reply as RawReply, this.provenance);
    for (const { receiver, index } of this.waiters) receiver.resolve(reply, index);
  }

  reject(error: SlotwiseError): void {
    this.filler.onEnded(this, null, undefined);
    for (const { receiver, index } of this.waiters) receiver.reject(error, index);
  }
}
