import { createHash } from 'node:crypto';
import type { Connection } from '../connection/connection';
import { type Field, Frame } from '../protocol/encode';
import { errorCode, type RawReply } from '../protocol/replies';
import type { Request } from '../routing/request';

/** Lua that is sent whole the first time that a connection carries it, and by its hash from then on. */
export class Script {
  private readonly carriers = new WeakSet<Connection>();
  private hash: string | undefined = undefined;

  constructor(readonly source: string) {}

  get sha(): string {
    this.hash ??= createHash('sha1').update(this.source).digest('hex');
    return this.hash;
  }

  /** `rest` is the number of keys, the keys and the arguments. */
  frame(connection: Connection, rest: readonly Field[]): Frame {
    if (this.carriers.has(connection)) return new Frame('EVALSHA', [this.sha as Field].concat(rest));
    this.carriers.add(connection);
    return new Frame('EVAL', [this.source as Field].concat(rest));
  }

  /** Whether the reply says that the node lacks the script, which is then sent whole again. */
  wasMissing(reply: RawReply, request: Request): boolean {
    if (!(reply instanceof Error) || errorCode(reply) !== 'NOSCRIPT' || request.frame.word !== 'EVALSHA')
      return false;
    const connection = request.node?.open;
    // Other calls in flight are refused too. Loading the script must not let later ones overtake them.
    if (connection && this.carriers.delete(connection)) request.router?.holdAll();
    return true;
  }
}
