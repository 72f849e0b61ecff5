import type { Address } from '../base/address';
import type { TimerList } from '../base/deadlines';
import type { SlotwiseError } from '../base/errors';
import type { CallSettings } from '../base/options';
import type { CommandSpec } from '../commands';
import type { Connection } from '../connection/connection';
import type { PendingCommand } from '../connection/matcher';
import type { Node, NodeBacklog } from '../nodes/node';
import { type Field, Frame } from '../protocol/encode';
import type { RawReply } from '../protocol/reader';
import { keyIdentity } from '../protocol/slot';
import type { Interruption, Waiter } from './backlog';
import type { BatchWindow } from './batch-window';
import type { Completion } from './completion';
import type { Isolation } from './isolation';
import type { LockRequest, LockWaiter } from './key-locks';
import { type Route, TO_PRIMARY } from './route';
import type { Session } from './session';
import type { SlotQueue } from './slot-queue';

/** The slot of a request that has no key. */
export const NO_SLOT = -1;

/** For a request whose hooks make its frames, or that no longer needs its arguments. */
export const NO_FRAME = new Frame('', []);

/** Who is told how a request ended. `index` is the request's place in whatever it is part of. */
export interface Receiver {
  resolve(value: unknown, index: number): void;
  reject(error: SlotwiseError, index: number): void;
  /** Smaller requests to send in its place after `TRYAGAIN`, if its keys need not stay together. */
  divide?(index: number): Request[] | undefined;
}

/** The hooks' word that their command did not run, and is to be sent again in its place. */
export class Resend {
  static readonly Now = new Resend(false);
  static readonly Later = new Resend(true);
  /** Now, and to the same node, also if an `ASK` led it there. */
  static readonly Here = new Resend(false);

  private constructor(readonly backsOff: boolean) {}
}

/** What a command is wrapped in: a transaction, a script, a ledger. */
export interface RequestHooks {
  /** Set if the latest attempt runs Lua: see `PendingCommand`. */
  readonly fenced?: ReadonlySet<number> | undefined;
  /** Sets the frame for an attempt. Returns whether later requests for the slot must wait for its reply. */
  beforeSend?(request: Request, node: Node, connection: Connection): boolean;
  /** May send the attempt as part of another command, which then tells the request of its end. Returns whether it does. */
  carry?(request: Request, connection: Connection, eager: boolean): boolean;
  /**
   * Takes the reply out. The server's errors are judged as for any command, so give only one that may be
   * trusted as a refusal; a `SlotwiseError` is final.
   */
  afterReply(reply: RawReply, request: Request): RawReply | Resend;
  /** The attempt was written and then lost. Returns whether the hooks make a resend safe. */
  onLost?(request: Request): boolean;
  onSettled?: (() => void) | undefined;
}

/** The history of a request that did not succeed at the first attempt. */
export class RetryState {
  attempts = 0;
  /** What ended the last attempt. */
  lastError: Error | undefined = undefined;
  /** Whether that was its node's word that it cannot serve now. */
  metOutage = false;
  /** Where an `ASK` sends the next attempt. */
  askAt: Address | undefined = undefined;
  /** Set if the next attempt goes to the slot's owner only because this node, where an `ASK` led, has failed. */
  failedTarget: Node | undefined = undefined;
  /** Whether the last attempt followed an `ASK`. */
  wasAsked = false;
  /** Set once a server has hung up on it. */
  isolation: Isolation | undefined = undefined;
  /** How many connections that its caller had alone have ended under it, while the node served others. */
  lossesAlone = 0;
  /** How often it has been held back for a migration, or for its target. */
  holds = 0;
  /** An attempt may have run. No later refusal clears this. */
  inDoubt = false;
}

/** A command, a piece of a batch or a transaction: to the router, a slot, a route and some frames. */
export class Request implements PendingCommand, Waiter {
  // Set by whoever makes it.
  route: Route = TO_PRIMARY;
  hooks: RequestHooks | undefined = undefined;
  lock: LockRequest | undefined = undefined;

  // Where it is now.
  completion: Completion | undefined = undefined;
  lockWaiter: LockWaiter | undefined = undefined;
  queue: SlotQueue | undefined = undefined;
  /** Whether it has a place among the requests for its slot. */
  ordered = false;
  /** Rises in the order that requests are dispatched. */
  turn = 0;
  /** The node that has it, until that answers. */
  node: Node | undefined = undefined;
  replies = 1;
  written = false;
  settled = false;
  retry: RetryState | undefined = undefined;

  // What it counts against.
  backlog: NodeBacklog | undefined = undefined;
  size: number;
  window: BatchWindow | undefined = undefined;
  expiresAt = 0;
  timerList: TimerList<Waiter> | undefined = undefined;
  earlier: Waiter | undefined = undefined;
  later: Waiter | undefined = undefined;

  constructor(
    readonly spec: CommandSpec,
    public slot: number,
    /** Its key or, if it has several, an array of them. */
    readonly keys: Field | readonly Field[] | undefined,
    public frame: Frame,
    readonly settings: CallSettings,
    readonly receiver: Receiver,
    readonly index: number,
  ) {
    this.size = frame.size;
  }

  get command(): string {
    return this.spec.name;
  }

  /** Whether it may wait for ever, as a blocking command does. */
  get endsAtClose(): boolean {
    const { kind } = this.route;
    return kind === 'blocking' || (kind === 'lease' && this.spec.blocking !== undefined);
  }

  /** Set if it goes on connections that others do not share. */
  get session(): Session | undefined {
    const { route } = this;
    return route.kind === 'session' ? route.session : this.retry?.isolation;
  }

  get buffers(): boolean {
    return this.settings.buffers;
  }

  get asking(): boolean {
    return this.retry?.askAt !== undefined;
  }

  get fenced(): ReadonlySet<number> | undefined {
    return this.hooks?.fenced;
  }

  get keyList(): readonly Field[] {
    const { keys } = this;
    return Array.isArray(keys) ? keys : keys === undefined ? [] : [keys as Field];
  }

  /** Whether another command that its connection carries is a request on one of its keys, and has yet to settle. */
  sharesAKeyWith(other: PendingCommand): other is Request {
    if (!(other instanceof Request) || other.slot !== this.slot || other.settled) return false;
    const { keys } = this;
    if (typeof keys === 'string' && typeof other.keys === 'string') return keys === other.keys;
    const own = new Set(this.keyList.map(keyIdentity));
    return other.keyList.some((key) => own.has(keyIdentity(key)));
  }

  sendOn(connection: Connection, eager = false): void {
    if (this.hooks?.carry?.(this, connection, eager) !== true) connection.send(this, eager);
  }

  onReply(reply: RawReply, unsafeInteger: bigint | undefined): void {
    (this.completion as Completion).onReply(this, reply, unsafeInteger);
  }

  onLost(error: SlotwiseError): void {
    (this.completion as Completion).onLost(this, error);
  }

  onShed(isGuess = false): void {
    (this.completion as Completion).onShed(this, isGuess);
  }

  interrupt(why: Interruption): void {
    (this.completion as Completion).interrupt(this, why);
  }
}
