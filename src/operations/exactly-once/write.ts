import { SlotwiseError } from '../../base/errors';
import { now } from '../../base/timers';
import { unexpectedReply } from '../../commands/replies';
import type { Connection } from '../../connection/connection';
import type { Node } from '../../nodes/node';
import type { Field, Frame } from '../../protocol/encode';
import { errorCode, type RawReply, serverError } from '../../protocol/reader';
import { type Request, type RequestHooks, Resend, RetryState } from '../../routing/request';
import { retryableErrorIn } from '../../routing/retry-table';
import type { CallContext } from '../context';
import { type Script, UNFENCED } from '../scripts/script';
import type { Guarded } from '../scripts/slot-guard';
import type { Ledger, Ledgers } from './ledger';
import {
  type Command,
  commandsOf,
  KIND_ERROR,
  KIND_REPLY,
  KIND_UNSAFE_INTEGER,
  LEDGER_MISSING,
  LOOK,
  NO_RECEIPT,
  OPEN,
  OUT_OF_TURN,
  UNKNOWABLE,
  type Work,
  workOf,
} from './lua';

/** With this many writes unanswered a slot waits for them, so that the watermark moves and receipts are dropped. */
const MOST_RECEIPTS = 1024;
/** Errors by which the server stops the script before it writes. Any other may have come after the command. */
const BEFORE_THE_CLAIM = /^(OOM|NOREPLICAS|MISCONF) |^NOPERM (?!.*script)/;

const LEDGER_SCRIPT = "exactlyOnce's script";

/** How a request would go with no ledger, and how its reply is made out of those of its commands. */
export interface Unprotected extends Guarded {
  fromReplies(replies: RawReply[], request: Request): RawReply;
}

/** Makes a plain command exactly-once, if it is a write. Throws if it cannot be. */
export function protect(request: Request, context: CallContext): void {
  const { frame, hooks } = request;
  const afterReply: RequestHooks['afterReply'] = (reply) => hooks?.afterReply(reply, request) ?? reply;
  const once = exactlyOnceHooks(request, context, commandsOf(request), {
    beforeSend: () => {
      request.frame = frame;
      return false;
    },
    afterReply,
    fromReplies: (all) =>
      frame.next ? (all.find((item) => item instanceof Error) ?? 'OK') : (all[0] ?? null),
  });
  if (once) request.hooks = once as RequestHooks;
}

/** The hooks that run these commands exactly once, if they write. Throws if none can. */
export function exactlyOnceHooks(
  request: Request,
  { state: { ledgers } }: CallContext,
  commands: readonly Command[],
  plain: Unprotected,
): Guarded | undefined {
  if (request.spec.retryable) return undefined;
  const work = workOf(request, commands);
  // What has no key has no slot to keep a receipt in.
  if (request.keys === undefined) return undefined;
  // A write on several keys may come to wait alone for its slot, so nothing may fly beside it.
  request.lock = { keys: request.keyList, shareGroup: Array.isArray(request.keys) ? undefined : ledgers };
  return new ExactlyOnceHooks(request, ledgers, work, commands.length, plain);
}

/** Redis 6.2 buries the reason why a script may not write inside an error of its own. */
function unwrapped(error: Error): Error {
  const [, reason] =
    /^ERR Error running script .*? -((?:OOM|NOREPLICAS|MISCONF|READONLY) .*)/s.exec(error.message) ?? [];
  return reason ? new Error(reason.trim()) : error;
}

function repliesIn(receipt: RawReply[]): RawReply[] {
  const replies: RawReply[] = [];
  for (let i = 0; i < receipt.length; i += 2) {
    const [kind, value = null] = [receipt[i], receipt[i + 1]];
    if (kind === KIND_REPLY) replies.push(value);
    else if (kind === KIND_ERROR) replies.push(new Error(String(value)));
    else if (kind === KIND_UNSAFE_INTEGER && /^-?\d+$/.test(String(value)))
      replies.push(BigInt(String(value)));
    else throw unexpectedReply(LEDGER_SCRIPT);
  }
  return replies;
}

type Step = 'open' | 'write' | 'look' | 'plain';

/** One exactly-once write: what to send at each attempt, and what each answer means. See docs/exactly-once.md. */
class ExactlyOnceHooks implements Guarded {
  private step: Step = 'write';
  private ledger: Ledger | undefined = undefined;
  private number: number | undefined = undefined;
  /** When the ledger would expire, had this attempt renewed it. */
  private renewsUntil = 0;
  /** Set once it is in doubt. Only on this shard does a missing receipt prove that it has not run. */
  private shard: object | 'none' | undefined = undefined;
  /** It then goes alone, or a node that refuses every write would fail only one in each round. */
  private wasOutOfTurn = false;
  private sentToShard: object | undefined = undefined;
  /** Whether a look that finds no receipt leaves hope of writing later. */
  private mayWriteLater = false;
  /** Whether the attempt has a guard, whose refusals are for `SlotGuard` to judge. */
  private isGuarded = false;
  /** The frame of its only command. */
  private readonly frame: Frame;

  constructor(
    private readonly request: Request,
    private readonly ledgers: Ledgers,
    private readonly work: Work,
    private readonly commands: number,
    private readonly plain: Unprotected,
  ) {
    this.frame = request.frame;
  }

  get fenced(): ReadonlySet<number> | undefined {
    return this.step === 'plain' ? this.plain.fenced : UNFENCED;
  }

  beforeSend(request: Request, node: Node, connection: Connection, guard?: Field): boolean {
    if (this.step === 'plain') return this.plain.beforeSend(request, node, connection, guard);
    this.isGuarded = guard !== undefined;
    const { slot, settings } = request;
    const time = now();
    this.land();
    if (this.shard !== undefined && (request.asking || node.shardId !== this.shard)) {
      if (this.step !== 'look' || !request.asking) this.mayWriteLater = false;
      this.step = 'look';
    }
    if (this.shard === undefined) this.chooseLedger(time);
    const ledger = this.ledger as Ledger;
    const lifeMs = ledger.lifeFor(settings.timeoutMs);
    this.renewsUntil = time + lifeMs;
    if (this.step === 'open') request.frame = OPEN.frame(connection, ['', '1', ledger.name, String(lifeMs)]);
    else if (this.step === 'look')
      request.frame = LOOK.frame(connection, ['', '1', ledger.name, String(this.number)]);
    else {
      const keys = guard === undefined ? request.keyList : [...request.keyList, guard];
      const header = [
        String(this.number),
        String(ledger.watermark),
        String(lifeMs),
        String(ledger.lastInFlight),
      ];
      ledger.lastInFlight = this.number as number;
      this.sentToShard = request.asking ? undefined : node.shardId;
      const rest = (['', String(keys.length + 1), ledger.name] as Field[]).concat(
        keys,
        header,
        this.work.words,
      );
      request.frame = this.work.script.frame(connection, rest);
    }
    // It goes alone wherever it could be turned away and a later write on its key could not.
    return (
      this.step !== 'write' ||
      request.asking ||
      this.wasOutOfTurn ||
      this.ledgers.hasUnprotected(slot) ||
      ledger.backlog >= MOST_RECEIPTS
    );
  }

  afterReply(reply: RawReply, request: Request): RawReply | Resend {
    if (this.step === 'plain') return this.plain.afterReply(reply, request);
    this.land();
    this.wasOutOfTurn = reply === OUT_OF_TURN;
    if (this.wasOutOfTurn || this.script.wasMissing(reply, request)) return Resend.Now;
    if (reply instanceof Error) return this.onError(unwrapped(reply));
    const ledger = this.ledger as Ledger;
    if (this.step === 'open') {
      if (reply !== 1) throw unexpectedReply('PEXPIRE');
      ledger.noteRenewal(this.renewsUntil);
      this.ledgers.current.set(request.slot, ledger);
      return Resend.Now;
    }
    if (Array.isArray(reply)) {
      // A receipt that is replayed renews nothing.
      if (this.shard === undefined) ledger.noteRenewal(this.renewsUntil);
      return this.fromReceipt(reply);
    }
    if (reply !== LEDGER_MISSING && reply !== NO_RECEIPT && reply !== UNKNOWABLE)
      throw unexpectedReply(LEDGER_SCRIPT);
    if (reply === LEDGER_MISSING && this.ledgers.current.get(request.slot) === ledger) {
      this.ledgers.current.delete(request.slot);
    }
    if (reply === LEDGER_MISSING && this.shard === undefined) return Resend.Now;
    if (reply !== NO_RECEIPT || !this.mayWriteLater) return this.unknowable(reply);
    this.step = 'write';
    return Resend.Later;
  }

  onLost(request: Request): boolean {
    if (this.step === 'plain') return false;
    if (this.step !== 'write') return true;
    this.land();
    request.retry ??= new RetryState();
    request.retry.inDoubt = true;
    this.shard ??= this.sentToShard ?? 'none';
    return true;
  }

  onSettled(): void {
    this.dropNumber();
    if (this.step === 'plain') this.ledgers.countUnprotected(this.request.slot, -1);
  }

  private get script(): Script {
    return this.step === 'open' ? OPEN : this.step === 'look' ? LOOK : this.work.script;
  }

  /** A write that is not in doubt has provably not run, so it may start afresh on the slot's newest ledger. */
  private chooseLedger(time: number): void {
    const { slot, settings } = this.request;
    const current = this.ledgers.current.get(slot);
    this.dropNumber();
    if (current?.outlasts(time, settings.timeoutMs)) {
      this.step = 'write';
      this.ledger = current;
      this.number = current.takeNumber();
    } else {
      this.step = 'open';
      this.ledger = this.ledgers.draft(slot);
    }
  }

  private land(): void {
    if (this.ledger && this.ledger.lastInFlight === this.number) this.ledger.lastInFlight = -1;
  }

  private dropNumber(): void {
    if (this.number !== undefined) this.ledger?.settle(this.number);
    this.number = undefined;
  }

  /** `TRYAGAIN` or `ASK` to a write means that its key and the ledger are apart, or one of them is not on this node. */
  private onError(error: Error): Error | Resend {
    const code = errorCode(error);
    const { request } = this;
    if (this.step !== 'write') return error;
    const mayBeOfTheGuard =
      code === 'ASK' || code === 'TRYAGAIN' || (code === 'NOPERM' && BEFORE_THE_CLAIM.test(error.message));
    if (this.isGuarded && mayBeOfTheGuard) return error;
    if (code !== 'TRYAGAIN' && (code !== 'ASK' || this.shard === undefined)) {
      const { address, label } = request.node as Node;
      if (retryableErrorIn(error, address)) return error;
      const outcome =
        this.shard === undefined && BEFORE_THE_CLAIM.test(error.message) ? 'not-applied' : 'unknown';
      return serverError(error, { outcome, command: request.spec.name, node: label });
    }
    if (this.shard !== undefined) {
      this.step = 'look';
      this.mayWriteLater = code === 'TRYAGAIN';
      return Resend.Now;
    }
    this.step = 'plain';
    this.dropNumber();
    this.ledgers.countUnprotected(request.slot, 1);
    (request.node as Node).counters.unprotectedWrites++;
    return Resend.Now;
  }

  private fromReceipt(receipt: RawReply[]): RawReply | Resend {
    const { request, plain } = this;
    if (request.retry) request.retry.inDoubt = false;
    const replies = repliesIn(receipt);
    if (replies.length !== this.commands) throw unexpectedReply(LEDGER_SCRIPT);
    request.frame = this.frame;
    const reply = plain.fromReplies(replies, request);
    if (!(reply instanceof Error)) return reply;
    // It is the stored answer, whatever it reads like.
    const { name, atomic } = request.spec;
    const ranNothing = atomic && replies.every((item) => item instanceof Error);
    const outcome = errorCode(reply) === 'INTEGER_RANGE' ? 'applied' : ranNothing ? 'not-applied' : 'unknown';
    return serverError(reply, { outcome, command: name, node: request.node?.label });
  }

  private unknowable(answer: RawReply): SlotwiseError {
    const { spec, node, slot } = this.request;
    const reason =
      answer === LEDGER_MISSING
        ? 'its ledger is gone (expired, evicted, flushed or lost in a failover)'
        : answer === NO_RECEIPT
          ? `slot ${slot} was moving between shards, where the lack of a receipt proves nothing`
          : 'its receipt is incomplete';
    return new SlotwiseError(
      'CONNECTION_LOST',
      `${spec.name} lost its reply, and ${reason}. It may or may not have run: check before you repeat it.`,
      { outcome: 'unknown', command: spec.name, node: node?.label },
    );
  }
}
