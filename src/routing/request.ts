import type { Address } from '../base/address';
import type { DeadlineQueue, Timed } from '../base/deadlines';
import type { SlotwiseError } from '../base/errors';
import type { CallSettings } from '../base/options';
import type { CommandFacts } from '../commands';
import type { Connection } from '../connection/connection';
import type { Exchange } from '../connection/exchange';
import type { Backlog, Node } from '../nodes/node';
import { type Field, Frame } from '../protocol/encode';
import type { RawReply } from '../protocol/replies';
import type { BlockedCall } from './blocked-call';
import type { Provisional } from './gate';
import type { Claim, Ticket } from './key-locks';
import type { Line } from './line';
import type { Session } from './session';
import type { Settlement } from './settlement';
import type { Window } from './window';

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

/** An envelope's word that its command did not run, and is to be sent again in its place. */
export class Resend {
  static readonly Now = new Resend(false);
  static readonly Later = new Resend(true);
  /** Now, and to the same node, also if an `ASK` led it there. */
  static readonly Here = new Resend(false);

  private constructor(readonly backsOff: boolean) {}
}

/** What a command is wrapped in: a transaction, a script, a ledger. */
export interface Envelope {
  /** Set if the latest attempt runs Lua: see `Exchange`. */
  readonly fenced?: ReadonlySet<number> | undefined;
  /** Sets the frame for an attempt. Returns whether later requests for the slot must wait for its reply. */
  prepare?(request: Request, node: Node, connection: Connection): boolean;
  /**
   * Takes the reply out. The server's errors are judged as for any command, so give only one that may be
   * trusted as a refusal; a `SlotwiseError` is final.
   */
  open(reply: RawReply, request: Request): RawReply | Resend;
  /** The attempt was written and then lost. Returns whether the envelope makes a resend safe. */
  onLost?(request: Request): boolean;
  onSettled?(): void;
}

/** The history of a request that did not succeed at the first attempt. */
export class Detour {
  attempts = 0;
  /** What ended the last attempt. */
  setback: Error | undefined = undefined;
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
export class Request implements Exchange, Timed<Request> {
  // Set by whoever makes it.
  replies = 1;
  /** How the reply is presented, if not as it came. */
  shape: CommandFacts['shape'] = undefined;
  envelope: Envelope | undefined = undefined;
  claim: Claim | undefined = undefined;
  /** Whether it keeps its place among the requests for its slot. */
  ordered: boolean;
  /** Until a replica has failed it. */
  mayUseReplica = false;
  /** Set if it must go to this node. */
  pinned: Address | undefined = undefined;
  /** Set if it may block, and so needs a leased connection. */
  blocked: BlockedCall | undefined = undefined;
  /** Set if it goes on its caller's own connections. */
  session: Session | undefined = undefined;
  provisional: Provisional | undefined = undefined;

  // Where it is now.
  settlement: Settlement | undefined = undefined;
  ticket: Ticket | undefined = undefined;
  line: Line | undefined = undefined;
  /** Rises in the order that requests are dispatched. */
  turn = 0;
  /** The node that has it, until that answers. */
  node: Node | undefined = undefined;
  written = false;
  settled = false;
  detour: Detour | undefined = undefined;

  // What it counts against.
  backlog: Backlog | undefined = undefined;
  size: number;
  window: Window | undefined = undefined;
  deadline = 0;
  queue: DeadlineQueue<Request> | undefined = undefined;
  earlier: Request | undefined = undefined;
  later: Request | undefined = undefined;

  constructor(
    readonly facts: CommandFacts,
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
    return this.detour?.askAt !== undefined;
  }

  get mayLinger(): boolean {
    return this.facts.mayLinger;
  }

  get fenced(): ReadonlySet<number> | undefined {
    return this.envelope?.fenced;
  }

  get keyList(): readonly Field[] {
    const { keys } = this;
    return Array.isArray(keys) ? keys : keys === undefined ? [] : [keys as Field];
  }

  onReply(reply: RawReply, wide: bigint | undefined): void {
    if (!this.settled) (this.settlement as Settlement).onReply(this, reply, wide);
  }

  onLost(error: SlotwiseError): void {
    if (!this.settled) (this.settlement as Settlement).onLost(this, error);
  }
}
