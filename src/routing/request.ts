import type { Address } from '../base/address';
import type { Timed, TimerList } from '../base/deadlines';
import type { SlotwiseError } from '../base/errors';
import type { CallSettings } from '../base/options';
import type { CommandSpec } from '../commands';
import type { Connection } from '../connection/connection';
import type { PendingCommand } from '../connection/matcher';
import type { Node, NodeBacklog } from '../nodes/node';
import { type Field, Frame } from '../protocol/encode';
import type { RawReply } from '../protocol/reader';
import type { BatchWindow } from './backlog';
import type { BlockingCall } from './blocking';
import type { Completion } from './completion';
import type { Provisional } from './gate';
import type { LockRequest, LockWaiter } from './key-locks';
import type { Session } from './session';
import type { SlotQueue } from './slot-queue';

/** The slot of a request that has no key. */
export const NO_SLOT = -1;

/** For a request that sends nothing, or no longer needs its arguments. */
export const NO_FRAME = new Frame('', []);

/** Who is told how a request ended. `index` is the request's place in whatever it is part of. */
export interface Receiver {
  resolve(value: unknown, index: number): void;
  reject(error: SlotwiseError, index: number): void;
  /** Smaller requests to send in its place after `TRYAGAIN`, if its keys need not stay together. */
  divide?(index: number): Request[] | undefined;
}

/** The hooks' word that its command did not run, and is to be sent again in its place. */
export class Resend {
  static readonly Now = new Resend(false);
  static readonly Later = new Resend(true);
  /** Now, and to the same node, also if an `ASK` led it there. */
  static readonly Here = new Resend(false);

  private constructor(readonly backsOff: boolean) {}
}

/** What a command is wrapped in: a transaction, a script, a ledger. */
export interface RequestHooks {
  /** Set if the latest attempt runs Lua: see `Exchange`. */
  readonly fenced?: ReadonlySet<number> | undefined;
  /** Sets the frame for an attempt. Returns whether later requests for the slot must wait for its reply. */
  beforeSend?(request: Request, node: Node, connection: Connection): boolean;
  /**
   * Takes the reply out. The server's errors are judged as for any command, so give only one that may be
   * trusted as a refusal; a `SlotwiseError` is final.
   */
  afterReply(reply: RawReply, request: Request): RawReply | Resend;
  /** The attempt was written and then lost. Returns whether the hooks makes a resend safe. */
  onLost?(request: Request): boolean;
  onSettled?(): void;
}

/** The history of a request that did not succeed at the first attempt. */
export class RetryState {
  attempts = 0;
  /** What ended the last attempt. */
  lastError: Error | undefined = undefined;
  /** Where an `ASK` sends the next attempt. */
  askAt: Address | undefined = undefined;
  /** Whether the last attempt followed an `ASK`. */
  wasAsked = false;
  /** It is for one connection, and is never sent again. */
  isBound = false;
  /** How often it has been held back for a migration. Its `attempts` start afresh each time. */
  holds = 0;
  /** An attempt may have run. No later refusal clears this. */
  inDoubt = false;
}

/** A command, a piece of a batch or a transaction: to the router, a slot, bytes and a count of replies. */
export class Request implements PendingCommand, Timed<Request> {
  // Set by whoever makes it.
  replies = 1;
  /** How the reply is presented, if not as it came. */
  shape: CommandSpec['shape'] = undefined;
  hooks: RequestHooks | undefined = undefined;
  lock: LockRequest | undefined = undefined;
  /** Whether it keeps its place among the requests for its slot. */
  ordered: boolean;
  /** Until a replica has failed it. */
  mayUseReplica = false;
  /** Set if it must go to this node. */
  pinned: Address | undefined = undefined;
  /** Set if it may block, and so needs a leased connection. */
  blocked: BlockingCall | undefined = undefined;
  /** Set if it goes on its caller's own connections. */
  session: Session | undefined = undefined;
  provisional: Provisional | undefined = undefined;

  // Where it is now.
  completion: Completion | undefined = undefined;
  lockWaiter: LockWaiter | undefined = undefined;
  queue: SlotQueue | undefined = undefined;
  /** Rises in the order that requests are dispatched. */
  turn = 0;
  /** The node that has it, until that answers. */
  node: Node | undefined = undefined;
  written = false;
  settled = false;
  retry: RetryState | undefined = undefined;

  // What it counts against.
  backlog: NodeBacklog | undefined = undefined;
  size: number;
  window: BatchWindow | undefined = undefined;
  deadline = 0;
  timerList: TimerList<Request> | undefined = undefined;
  earlier: Request | undefined = undefined;
  later: Request | undefined = undefined;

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
    this.ordered = slot !== NO_SLOT;
    this.size = frame.size;
  }

  get buffers(): boolean {
    return this.settings.buffers;
  }

  get asking(): boolean {
    return this.retry?.askAt !== undefined;
  }

  get runsInBackground(): boolean {
    return this.spec.runsInBackground;
  }

  get fenced(): ReadonlySet<number> | undefined {
    return this.hooks?.fenced;
  }

  get keyList(): readonly Field[] {
    const { keys } = this;
    return Array.isArray(keys) ? keys : keys === undefined ? [] : [keys as Field];
  }

  onReply(reply: RawReply, unsafeInteger: bigint | undefined): void {
    if (!this.settled) (this.completion as Completion).onReply(this, reply, unsafeInteger);
  }

  onLost(error: SlotwiseError): void {
    if (!this.settled) (this.completion as Completion).onLost(this, error);
  }
}
