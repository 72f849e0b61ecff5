import { SlotwiseError } from '../../base/errors';
import type { Connection } from '../../connection/connection';
import type { Node } from '../../nodes/node';
import { type Field, Frame } from '../../protocol/encode';
import { errorCode, type RawReply } from '../../protocol/reader';
import { absentKeyBeside, hasTag } from '../../protocol/slot';
import { type Request, type RequestHooks, Resend } from '../../routing/request';
import { HalfMigrated } from '../../routing/retry-table';
import type { Topology } from '../../topology/topology';
import type { ScriptCall } from './script';

/** The hooks of a command that can run only in a slot that is not being migrated. */
export interface Guarded extends Omit<RequestHooks, 'beforeSend'> {
  /** As in `RequestHooks`. The attempt must name `guard`, if there is one, among the keys that the server checks. */
  beforeSend(request: Request, node: Node, connection: Connection, guard: Field | undefined): boolean;
}

/** A question that an attempt asks in the place of the command. */
type Question =
  /** Has the script's one key left this node? */
  | { asks: 'where'; of: Connection }
  /** A Redis replica knows nothing of migrations, so its reply stands only if its primary is in none. */
  | { asks: 'whole'; reply: RawReply };

/**
 * Keeps a script out of a half-migrated slot, where it could stop midway or find keys missing. The script
 * declares one more key, which never exists, and a server refuses that in such a slot before anything runs.
 */
export class SlotGuard implements RequestHooks {
  private question: Question | undefined = undefined;
  private connection: Connection | undefined = undefined;
  private guard: Field | undefined = undefined;
  /** The user's ACL does not reach the guard's key. */
  private isDenied = false;

  /** With `mayFollowKey`, the command runs whole on the target too, once its key is there. */
  constructor(
    private readonly inner: Guarded,
    private readonly topology: Topology,
    private readonly mayFollowKey: () => boolean,
  ) {}

  get fenced(): ReadonlySet<number> | undefined {
    return this.question ? undefined : this.inner.fenced;
  }

  beforeSend(request: Request, node: Node, connection: Connection): boolean {
    const { keys } = request;
    const key = (Array.isArray(keys) ? keys[0] : keys) as Field | undefined;
    const hasMoved = request.asking && this.mayFollowKey();
    const isNeeded = key !== undefined && !hasMoved && !this.isDenied && !this.topology.standalone;
    this.guard = isNeeded ? absentKeyBeside(key) : undefined;
    this.connection = connection;
    if (this.question?.asks === 'where' && this.question.of !== connection) this.question = undefined;
    if (this.question === undefined) return this.inner.beforeSend(request, node, connection, this.guard);
    request.frame =
      this.question.asks === 'where' ? noOp(request.spec.word, key) : noOp('EXISTS', this.guard ?? key);
    return false;
  }

  afterReply(wrapped: RawReply, request: Request): RawReply | Resend {
    const { question } = this;
    this.question = undefined;
    if (question?.asks === 'whole') return wrapped instanceof Error ? Resend.Now : question.reply;
    if (question) {
      const isStillHere = !(wrapped instanceof Error) || errorCode(wrapped) === 'NOPERM';
      return isStillHere ? new HalfMigrated(request.slot) : wrapped;
    }
    const reply = this.inner.afterReply(wrapped, request);
    const node = request.node as Node;
    if (node.isReader && !(reply instanceof Resend)) return this.fromReplica(reply, node);
    const isRefusal = reply instanceof Error && !(reply instanceof SlotwiseError);
    return isRefusal && this.guard !== undefined ? this.onRefusal(reply, request) : reply;
  }

  carry(request: Request, connection: Connection, eager: boolean): boolean {
    return this.question === undefined && this.inner.carry?.(request, connection, eager) === true;
  }

  onLost(request: Request): boolean {
    return this.question !== undefined || this.inner.onLost?.(request) === true;
  }

  onSettled(): void {
    this.inner.onSettled?.();
  }

  private fromReplica(reply: RawReply, { profile }: Node): RawReply | Resend {
    if (reply instanceof Error || !profile.isInSync) return Resend.Now;
    if (profile.missesAreReliable) return reply;
    this.question = { asks: 'whole', reply };
    return Resend.Now;
  }

  private onRefusal(error: Error, { slot, route }: Request): Error | Resend {
    const code = errorCode(error);
    if (code === 'NOPERM' && route.kind !== 'lease') {
      this.isDenied = true;
      return Resend.Now;
    }
    if (code !== 'ASK' && code !== 'TRYAGAIN') return error;
    if (!this.mayFollowKey() || route.kind === 'lease') return new HalfMigrated(slot);
    // This ASK may be about the guard alone, and on the target a key that is still here would read as missing.
    this.question = { asks: 'where', of: this.connection as Connection };
    return Resend.Now;
  }
}

/** A command that does nothing, is redirected as one on this key would be, and needs few rights beside `word`. */
export function noOp(word: string, key: Field | undefined): Frame {
  const keys = key === undefined ? [] : [key];
  if (word.startsWith('EVAL'))
    return new Frame(word.replace('SHA', ''), ['return 1', `${keys.length}`, ...keys]);
  return new Frame(key === undefined ? 'PING' : 'EXISTS', keys);
}

/** Lua that ends a string with a brace, or formats one into braces, as it would to make a hash tag. */
const MAKES_A_TAG = /\{(['"]\s*\.\.|%s)/;

/**
 * Whether scripts can be taken to use only their request's one key. Another key shares the slot of an untagged one
 * only by chance, or by having it as its tag; so that must not show in their source or their arguments.
 */
export function usesOneKey({ keys }: Request, ...calls: ScriptCall[]): boolean {
  if (keys === undefined || Array.isArray(keys) || hasTag(keys as Field)) return false;
  const texts = calls.flatMap((call) => call.texts).map(String);
  return !texts.some((text) => text.includes(`{${keys}}`) || MAKES_A_TAG.test(text));
}
