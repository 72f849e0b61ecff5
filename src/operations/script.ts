import { createHash } from 'node:crypto';
import type { Connection } from '../connection/connection';
import { type Field, Frame } from '../protocol/encode';
import { errorCode, type RawReply } from '../protocol/replies';
import type { Request } from '../routing/request';

/** For an envelope whose Lua catches its own errors, and so needs no fence. */
export const UNFENCED: ReadonlySet<number> = new Set();

export function sha1(source: Field): string {
  return createHash('sha1').update(source).digest('hex');
}

/** Lua that is sent whole the first time that a connection carries it, and by its hash from then on. */
export class Script {
  /** Calls in one lane find the script all there or all missing. */
  lane: object = {};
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

  /** Whether the reply says that the node lacks the script, which is then sent whole again. */
  wasMissing(reply: RawReply, request: Request): boolean {
    if (!(reply instanceof Error) || errorCode(reply) !== 'NOSCRIPT') return false;
    if (!request.frame.word.startsWith('EVALSHA')) return false;
    const connection = request.node?.open;
    // Other calls in flight are refused too. Loading the script must not let later ones overtake them.
    if (connection && this.carriers.delete(connection)) request.settlement?.holdAll();
    return true;
  }
}
