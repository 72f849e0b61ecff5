import { createHash } from 'node:crypto';
import type { Connection } from '../connection/connection';
import { type Field, Frame } from '../protocol/encode';
import { errorCode, type RawReply } from '../protocol/replies';
import { type Envelope, type Request, Resend } from '../routing/request';

/** Lua that is sent whole the first time that a connection carries it, and by its hash from then on. */
export class Script {
  /** Calls in one lane find the script all there or all missing. */
  lane: object = {};
  /**
   * Whether a call with several keys claims none, and so may be overtaken when the script has been flushed.
   * That is how ioredis behaves, and a queue's large scripts on the same keys rely on not being sent whole.
   */
  unclaimed = false;
  private readonly carriers = new WeakSet<Connection>();
  private hash: string | undefined = undefined;

  constructor(readonly source: Field) {}

  get sha(): string {
    this.hash ??= createHash('sha1').update(this.source).digest('hex');
    return this.hash;
  }

  /** `rest` is the number of keys, the keys and the arguments. `suffix` is `'_RO'` for the read-only form. */
  whole(rest: readonly Field[], suffix = ''): Frame {
    return new Frame(`EVAL${suffix}`, [this.source, ...rest]);
  }

  /** For a transaction, which may load the script between two other calls, and so ends their lane. */
  inTransaction(rest: readonly Field[], suffix = ''): Frame {
    this.lane = {};
    return this.whole(rest, suffix);
  }

  frame(connection: Connection, rest: readonly Field[], suffix = ''): Frame {
    if (this.carriers.has(connection)) return new Frame(`EVALSHA${suffix}`, [this.sha, ...rest]);
    this.carriers.add(connection);
    return this.whole(rest, suffix);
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

  /** Takes the script's reply out of whatever it was wrapped in. */
  open(reply: RawReply, _request: Request): RawReply {
    return reply;
  }
}

/**
 * Has a request run a script. Sent by its hash, it can get `NOSCRIPT` where a later command on its key would
 * run, so it claims its keys. If it has to queue for them it goes whole instead, and holds up nothing more.
 */
export function runScript(request: Request, script: Script, rest: readonly Field[], suffix = ''): void {
  const keys = request.keyList;
  const claims = keys.length > 0 && !(script.unclaimed && keys.length > 1);
  if (claims) request.claim = { keys, lane: script.lane, optional: true };
  const envelope: Envelope = {
    prepare: (_request, _node, connection) => {
      const mayBeMissing = !claims || request.claim !== undefined;
      request.frame = mayBeMissing ? script.frame(connection, rest, suffix) : script.whole(rest, suffix);
      return false;
    },
    open: (reply) => (script.wasMissing(reply, request) ? Resend.Now : script.open(reply, request)),
  };
  request.envelope = envelope;
}
