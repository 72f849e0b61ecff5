import { SlotwiseError } from '../../base/errors';
import { type CommandSpec, fieldsOf } from '../../commands';
import type { Connection } from '../../connection/connection';
import type { Node } from '../../nodes/node';
import { chain, type Field, Frame } from '../../protocol/encode';
import { queuedFence, unknownCommandFence } from '../../protocol/fence';
import { errorCode, type RawReply, type Reply, serverError } from '../../protocol/reader';
import { SENT_WHOLE } from '../../routing/key-locks';
import { type Request, type RequestHooks, Resend } from '../../routing/request';
import { retryableErrorIn } from '../../routing/retry-table';
import { execReply, inTransaction } from '../batch/exec-reply';
import type { ScriptRegistry } from './registry';
import { type ScriptCall, scriptError } from './script';
import { noOp } from './slot-guard';

const AFTER_MULTI: ReadonlySet<number> = new Set([1]);
const AT_THE_START: ReadonlySet<number> = new Set([0]);

/** Whether each connection's user may run what a raw script is wrapped in. */
const takesTransactions = new WeakMap<Connection, boolean>();

/** Has a command go outside any transaction, with a fence behind it. `afterReply` is given its own reply. */
export function withFence(afterReply: RequestHooks['afterReply']): RequestHooks {
  return {
    fenced: AT_THE_START,
    beforeSend: (request) => {
      fence(request, request.frame);
      return false;
    },
    afterReply: (replies, request) => afterReply((replies as RawReply[])[0] as RawReply, request),
  };
}

function fence(request: Request, { word, fields }: Frame): void {
  request.frame = chain(new Frame(word, fields), [unknownCommandFence()]);
}

type Step =
  /** The call inside `MULTI`. */
  | 'transaction'
  /** The same without the call, which would run unguarded if `MULTI` were refused. */
  | 'rehearsal'
  /** Where a transaction is refused: a check of the slot, and then the call on its own. */
  | 'check'
  | 'bare';

/**
 * `EVAL`, `EVALSHA` or `FCALL` as its caller wrote it. It goes inside `MULTI`, where the server's refusals come
 * before or in the place of `EXEC`'s array, and whatever the script says comes inside it.
 */
export class RawCall implements ScriptCall {
  private step: Step = 'transaction';
  private connection: Connection | undefined = undefined;
  private isGuarded = false;
  /** As when the node is out of memory, and queues nothing. */
  private wasRefused = false;
  /** The call that has taken its place. */
  private standIn: ScriptCall | undefined = undefined;
  private hadLibraries = false;

  /** `wrap` gives the same call as a defined script, which needs no transaction. */
  constructor(
    private readonly frame: Frame,
    private readonly keys: readonly Field[],
    private readonly spec: CommandSpec,
    private readonly registry: ScriptRegistry,
    private readonly wrap?: () => ScriptCall,
  ) {}

  get lock(): ScriptCall['lock'] {
    const { keys, registry } = this;
    return this.mayLackLibrary
      ? { keys, shareGroup: registry, mayBeMissing: true }
      : { keys, shareGroup: RawCall };
  }

  get texts(): readonly Field[] {
    return this.frame.fields;
  }

  get fenced(): ReadonlySet<number> | undefined {
    if (this.standIn) return this.standIn.fenced;
    return this.step === 'transaction' ? AFTER_MULTI : this.step === 'bare' ? AT_THE_START : undefined;
  }

  beforeSend(request: Request, node: Node, connection: Connection, guard: Field | undefined): boolean {
    const isAllowed = this.wasRefused ? false : takesTransactions.get(connection);
    if (isAllowed === false) this.standIn ??= this.wrap?.();
    if (this.standIn) return this.standIn.beforeSend(request, node, connection, guard);
    const isChecked = this.step === 'bare' && connection === this.connection;
    if (isAllowed === false) this.step = isChecked ? 'bare' : 'check';
    else this.step = isAllowed || this.keys.length === 0 ? 'transaction' : 'rehearsal';
    this.connection = connection;
    this.isGuarded = guard !== undefined;
    if (this.mayLackLibrary && (this.hadLibraries || request.lock?.shareGroup === SENT_WHOLE))
      this.registry.offerLibraries(connection);

    if (this.step === 'bare') fence(request, this.frame);
    else if (this.step === 'check') {
      request.frame = noOp(this.frame.word, guard ?? this.keys[0]);
    } else {
      const commands = this.step === 'rehearsal' ? [queuedFence()] : [...this.queued(guard), ...this.proof()];
      request.frame = inTransaction(commands);
    }
    return this.step === 'rehearsal' || this.step === 'check';
  }

  afterReply(reply: RawReply, request: Request): RawReply | Resend {
    if (this.standIn) return this.standIn.afterReply(reply, request);
    if (this.step === 'check') return this.afterCheck(reply, request);
    const [first = null, second = null] = reply as RawReply[];
    if (this.step === 'bare') return this.afterBare(first, request);
    const connection = this.connection as Connection;
    if (first instanceof Error && errorCode(first) === 'NOPERM') {
      takesTransactions.set(connection, false);
      return this.step === 'rehearsal' ? Resend.Here : this.result([second], request);
    }
    const results = execReply(reply, request);
    if (Array.isArray(results)) {
      takesTransactions.set(connection, true);
      return this.step === 'rehearsal' ? Resend.Here : this.afterExec(results, request);
    }
    const error = results as Error;
    if (error instanceof SlotwiseError || retryableErrorIn(error, (request.node as Node).address))
      return error;
    if (this.step === 'rehearsal') takesTransactions.set(connection, false);
    this.wasRefused = true;
    return Resend.Here;
  }

  onLost(): boolean {
    return !this.standIn && (this.step === 'rehearsal' || this.step === 'check');
  }

  queued(guard: Field | undefined): Frame[] {
    const frames = [new Frame(this.frame.word, this.frame.fields), queuedFence()];
    if (guard !== undefined) frames.push(new Frame('EXISTS', [guard]));
    return frames;
  }

  result([reply = null]: RawReply[], request: Request): RawReply {
    return reply instanceof Error ? scriptError(reply, this.spec, request) : reply;
  }

  private get mayLackLibrary(): boolean {
    return this.frame.word.startsWith('FCALL') && this.registry.hasLibraries;
  }

  /** A script can say that it was not found, so this shows whether it was there. */
  private proof(): Frame[] {
    const { word, fields } = this.frame;
    const name = fields[0] as Field;
    if (word.startsWith('EVALSHA')) return [new Frame('SCRIPT', ['EXISTS', name])];
    if (!this.mayLackLibrary) return [];
    const library = this.registry.libraryOf.get(String(name).toLowerCase());
    return [new Frame('FUNCTION', library === undefined ? ['LIST'] : ['LIST', 'LIBRARYNAME', library])];
  }

  private afterExec(results: RawReply[], request: Request): RawReply | Resend {
    const [reply] = results;
    const proof = results[this.isGuarded ? 3 : 2];
    if (!Array.isArray(proof)) return this.result(results, request);
    const isFunction = this.frame.word.startsWith('FCALL');
    const wasThere = isFunction ? this.isListed(proof as Reply[], reply) : proof[0] !== 0;
    if (wasThere || !(reply instanceof Error)) return this.result(results, request);
    if (!isFunction || this.hadLibraries) return this.refusal(reply, request);
    this.hadLibraries = true;
    request.completion?.holdAll();
    return Resend.Here;
  }

  /** Also learns the function's library, so that later calls list that one alone. */
  private isListed(libraries: Reply[], reply: RawReply | undefined): boolean {
    const name = String(this.frame.fields[0]).toLowerCase();
    const { libraryOf } = this.registry;
    if (libraryOf.has(name) && !(reply instanceof Error)) return true;
    const isIt = (entry: Reply): boolean => String(fieldsOf(entry).get('name')).toLowerCase() === name;
    const library = libraries.map(fieldsOf).find((fields) => (fields.get('functions') as Reply[]).some(isIt));
    if (library) libraryOf.set(name, String(library.get('library_name')));
    const isProven = library === undefined && String(reply).endsWith('ERR Function not found');
    return !isProven;
  }

  private afterCheck(reply: RawReply, request: Request): RawReply | Resend {
    if (reply instanceof Error) {
      const isGuardDenied = this.isGuarded && errorCode(reply) === 'NOPERM';
      if (isGuardDenied || retryableErrorIn(reply, (request.node as Node).address)) return reply;
    }
    this.step = 'bare';
    this.hadLibraries = true;
    return Resend.Here;
  }

  private afterBare(reply: RawReply, request: Request): RawReply {
    this.step = 'check';
    return this.result([reply], request);
  }

  private refusal(error: Error, { node, retry }: Request): SlotwiseError {
    const outcome = retry?.inDoubt ? 'unknown' : 'not-applied';
    return serverError(error, { outcome, command: this.spec.name, node: node?.label });
  }
}
