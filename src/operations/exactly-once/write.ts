import { SlotwiseError } from '../../base/errors';
import { unexpectedReply } from '../../commands/replies';
import type { Connection } from '../../connection/connection';
import type { Node } from '../../nodes/node';
import type { Field, Frame } from '../../protocol/encode';
import { errorCode, type RawReply, serverError } from '../../protocol/reader';
import { keyIdentity } from '../../protocol/slot';
import type { LockRequest } from '../../routing/key-locks';
import { type Request, type RequestHooks, Resend } from '../../routing/request';
import { TO_PRIMARY } from '../../routing/route';
import type { CallContext } from '../context';
import type { Guarded } from '../scripts/slot-guard';
import type { Channels } from './channels';
import { KIND_ERROR, KIND_REPLY, KIND_UNSAFE_INTEGER, LEDGER_SCRIPT, OK } from './lua';
import { type Command, checkCovered, obstacleIn, type Work, workOf } from './work';

/** Makes a write's reply out of those of its commands. */
type FromReplies = (replies: RawReply[], request: Request) => RawReply;

/** Writes on one key that are of one of these kinds are turned away alike, so they need not wait for each other. */
const PLAIN = Symbol('plain');
const GUARDED = Symbol('guarded');

const ONLY_REPLY: FromReplies = ([reply = null]) => reply;
const ALL_OK: FromReplies = (replies) => replies.find((reply) => reply instanceof Error) ?? 'OK';

/** Makes a plain command exactly-once, if it is a write. Throws if it cannot be. */
export function protect(request: Request, context: CallContext): void {
  const { frame, spec } = request;
  if (spec.retryable) return;
  if (isSimple(request)) {
    checkCovered(request, frame);
    enlist(request, context.state.channels);
    return;
  }
  const commands: Frame[] = [];
  for (let one: Frame | undefined = frame; one; one = one.next)
    if (one.word !== 'MULTI' && one.word !== 'EXEC') commands.push(one);
  request.hooks =
    writeOf(request, context, commands, false, frame.next ? ALL_OK : ONLY_REPLY) ?? request.hooks;
}

/** Whether it is one command, whose first argument is its only key. */
function isSimple({ frame, keys }: Request): boolean {
  return frame.next === undefined && keys !== undefined && keys === frame.fields[0];
}

function enlist(request: Request, channels: Channels): void {
  const write = new Write(request, channels, undefined, ONLY_REPLY);
  request.hooks = write;
  request.lock = write;
}

/** The hooks that run these commands exactly once, if they write. Throws if none can. */
export function writeOf(
  request: Request,
  context: CallContext,
  commands: readonly Command[],
  isGuarded: boolean,
  fromReplies = ONLY_REPLY,
): Write | undefined {
  if (request.spec.retryable) return undefined;
  for (const command of commands) checkCovered(request, command);
  // What has no key has no primary to keep a receipt.
  if (request.keys === undefined) return undefined;
  const { keys, keyList } = request;
  const shareGroup = isGuarded
    ? GUARDED
    : Array.isArray(keys)
      ? JSON.stringify(keys.map(keyIdentity))
      : PLAIN;
  request.lock = { keys: keyList, shareGroup };
  return new Write(request, context.state.channels, workOf(commands), fromReplies);
}

/** One exactly-once write. It is routed as any request is, and each attempt travels in a group. */
export class Write implements RequestHooks, Guarded, LockRequest {
  readonly shareGroup = PLAIN;
  readonly frame: Frame;
  /** A key that the present attempt must be served too: see `SlotGuard`. */
  guard: Field | undefined = undefined;
  /** Set once it has been turned away. Inside a script, the server does not say where to go instead. */
  wantsRedirect = false;
  /** Set if a lost attempt may have run and then migrated away. It is known to be missing only on this shard. */
  onlyShard: object | undefined = undefined;
  wasLost = false;
  /** Whether the present attempt only waits for a read of its keys, and whether any has. */
  awaitsRead = false;
  private hasAwaitedRead = false;
  /** Set on a read that could not be made in a group, and goes by itself after all. */
  private goesPlain = false;
  /** Called when it settles while its group is being resolved. */
  onSettled: (() => void) | undefined = undefined;
  private outcome: RawReply | Resend | undefined = undefined;

  constructor(
    readonly request: Request,
    private readonly channels: Channels,
    /** Unset if it is one command, whose first argument is its only key. */
    readonly work: Work | undefined,
    private readonly fromReplies: FromReplies,
  ) {
    this.frame = request.frame;
  }

  /** The keys that its node must serve. */
  get keys(): readonly Field[] {
    const { keyList } = this.request;
    return this.guard === undefined ? keyList : [...keyList, this.guard];
  }

  beforeSend(request: Request, node: Node, connection: Connection, guard?: Field): boolean {
    const { channels } = this;
    request.frame = this.frame;
    this.guard = guard;
    this.outcome = undefined;
    // If both replies were lost, the read would be made again, and see this write.
    const followsRead =
      !request.spec.retryable &&
      !request.session &&
      !channels.router.isAloneInSlot(request) &&
      connection.carries((other) => request.sharesAKeyWith(other) && other.spec.retryable);
    this.awaitsRead = followsRead ?? !this.hasAwaitedRead;
    this.hasAwaitedRead ||= this.awaitsRead;
    if (this.awaitsRead) return true;
    // It would come back to be sent again, and its lock keeps only its own keys from overtaking it.
    return (
      channels.router.topology.hasOneSlot &&
      !request.session &&
      channels.of(connection, node).lacksLedgerFor(request)
    );
  }

  carry(_request: Request, connection: Connection, eager: boolean): boolean {
    if (connection.failure !== undefined || this.goesPlain) return false;
    this.channels.of(connection, this.request.node as Node).add(this, eager);
    return true;
  }

  afterReply(reply: RawReply): RawReply | Resend {
    return this.outcome === undefined ? reply : this.outcome;
  }

  /** A read that waited for the writes on its key, and they for it, would each take a round trip. So it goes with them. */
  recruit(follower: Request): void {
    const { spec, hooks, lock, route, frame } = follower;
    const isPlainRead = spec.readOnly && !spec.runsInBackground && !hooks && !lock && route === TO_PRIMARY;
    if (isPlainRead && isSimple(follower) && obstacleIn(frame, true) === undefined)
      enlist(follower, this.channels);
  }

  /** Its latest attempt is proven not to have run. */
  hasNotRun(): void {
    const { retry } = this.request;
    if (retry) retry.inDoubt = this.onlyShard !== undefined;
  }

  /** Its group tells it of a loss only once it is known not to have run. */
  onLost(): boolean {
    return true;
  }

  /** Ends the attempt. An error is judged as the server's, and a `SlotwiseError` is final. */
  end(outcome: RawReply | Resend): void {
    this.outcome = outcome;
    this.request.onReply(null, undefined);
  }

  /** Ends it with its entry in a receipt. */
  ran(entry: RawReply): void {
    const { request } = this;
    if (request.retry !== undefined) request.retry.inDoubt = false;
    if (request.settled) this.end(null);
    else if (Array.isArray(entry)) this.end(this.replyIn(entry));
    else if (this.work !== undefined || entry instanceof Error) throw unexpectedReply(LEDGER_SCRIPT);
    else this.end(entry === OK ? 'OK' : entry);
  }

  /** Ends it with the server's error, which is final whatever it reads like. */
  failed(error: Error, mayHaveRun: boolean): void {
    const { spec, node, retry } = this.request;
    const outcome = mayHaveRun || retry?.inDoubt ? 'unknown' : 'not-applied';
    this.giveUp(serverError(error, { outcome, command: spec.name, node: node?.label }));
  }

  unknowable(reason: string, cause?: SlotwiseError): void {
    const { spec, node } = this.request;
    this.giveUp(
      new SlotwiseError(
        cause?.code === 'PROTOCOL' ? cause.code : 'CONNECTION_LOST',
        `${spec.name} lost its reply, and ${reason}. It may or may not have run: check before you repeat it.`,
        { outcome: 'unknown', command: spec.name, node: node?.label, cause },
      ),
    );
  }

  /** A read may be repeated, and works where a script may not write. */
  private giveUp(error: SlotwiseError): void {
    this.goesPlain = this.request.spec.retryable;
    this.end(this.goesPlain ? Resend.Here : error);
  }

  private replyIn(entry: RawReply[]): RawReply {
    const { request } = this;
    const replies: RawReply[] = [];
    for (let i = 0; i < entry.length; i += 2) {
      const [kind, value = null] = [entry[i], entry[i + 1]];
      if (kind === KIND_REPLY) replies.push(value);
      else if (kind === KIND_ERROR) replies.push(new Error(String(value)));
      else if (kind === KIND_UNSAFE_INTEGER && /^-?\d+$/.test(String(value)))
        replies.push(BigInt(String(value)));
      else throw unexpectedReply(LEDGER_SCRIPT);
    }
    if (replies.length !== (this.work?.commands ?? 1)) throw unexpectedReply(LEDGER_SCRIPT);
    const reply = this.fromReplies(replies, request);
    if (!(reply instanceof Error)) return reply;
    // It is the stored answer, whatever it reads like.
    const { name, atomic } = request.spec;
    const ranNothing = atomic && replies.every((item) => item instanceof Error);
    const outcome = errorCode(reply) === 'INTEGER_RANGE' ? 'applied' : ranNothing ? 'not-applied' : 'unknown';
    return serverError(reply, { outcome, command: name, node: request.node?.label });
  }
}
