import { createHash } from 'node:crypto';
import { SlotwiseError } from '../../base/errors';
import type { CommandSpec } from '../../commands';
import type { Connection } from '../../connection/connection';
import { type Field, Frame } from '../../protocol/encode';
import { errorCode, type RawReply, serverError } from '../../protocol/reader';
import type { LockRequest } from '../../routing/key-locks';
import type { Request } from '../../routing/request';
import type { Guarded } from './slot-guard';

/** For hooks whose Lua catches its own errors, and so needs no fence. */
export const UNFENCED: ReadonlySet<number> = new Set();

export function sha1(source: Field): string {
  return createHash('sha1').update(source).digest('hex');
}

/** Lua that is sent whole the first time that a connection carries it, and by its hash from then on. */
export class Script {
  /** Calls in one share group find the script all there or all missing. */
  shareGroup: object = {};
  private readonly carriers = new WeakSet<Connection>();
  private hash: string | undefined = undefined;

  constructor(readonly source: Field) {}

  get sha(): string {
    this.hash ??= sha1(this.source);
    return this.hash;
  }

  /** `fields` are `EVAL`'s, with the first left for the script. `suffix` is `'_RO'` for the read-only form. */
  whole(fields: Field[], suffix = ''): Frame {
    fields[0] = this.source;
    return new Frame(`EVAL${suffix}`, fields);
  }

  frame(connection: Connection, fields: Field[], suffix = ''): Frame {
    if (!this.carriers.has(connection)) {
      this.carriers.add(connection);
      return this.whole(fields, suffix);
    }
    fields[0] = this.sha;
    return new Frame(`EVALSHA${suffix}`, fields);
  }

  /** The node lacks the script, which is then sent whole again. Returns whether that is news. */
  wasFlushed(connection: Connection): boolean {
    return this.carriers.delete(connection);
  }

  /** Whether the reply says that the node lacks the script, which is then sent whole again. */
  wasMissing(reply: RawReply, request: Request): boolean {
    if (!(reply instanceof Error) || errorCode(reply) !== 'NOSCRIPT') return false;
    if (!request.frame.word.startsWith('EVALSHA')) return false;
    const connection = request.node?.open;
    // Other calls in flight are refused too. Loading the script must not let later ones overtake them.
    if (connection && this.wasFlushed(connection)) request.completion?.holdAll();
    return true;
  }
}

/** One call of a script or a function: on its own, as its hooks, or else as part of a transaction. */
export interface ScriptCall extends Guarded {
  /** It may be refused where a later command on one of its keys would run, so those wait for it. */
  readonly lock: LockRequest;
  /** Its source, if that is known, and its arguments. */
  readonly texts: readonly Field[];
  /** Its commands between `MULTI` and `EXEC`. If there are several, the script is the first, and a fence the second. */
  queued(guard: Field | undefined): Frame[];
  /** Its reply, out of those that `EXEC` gave for its commands. */
  result(replies: RawReply[], request: Request): RawReply;
}

/** An error that a script may have made itself. Whatever it reads like, it is final, and proves nothing. */
export function scriptError(error: Error, { atomic, name }: CommandSpec, { node }: Request): SlotwiseError {
  if (error instanceof SlotwiseError) return error;
  return serverError(error, {
    outcome: atomic ? 'not-applied' : 'unknown',
    command: name,
    node: node?.label,
  });
}
