import { checkReply } from '../../commands/replies';
import type { Connection } from '../../connection/connection';
import type { Node } from '../../nodes/node';
import { type Field, Frame } from '../../protocol/encode';
import type { RawReply } from '../../protocol/reader';
import type { Request } from '../../routing/request';
import type { ScriptRegistry } from '../scripts/registry';
import type { ScriptCall } from '../scripts/script';
import type { Guarded } from '../scripts/slot-guard';
import { execReply, inTransaction } from './exec-reply';

export type QueuedCommand = Frame | ScriptCall;

/** Puts commands between `MULTI` and `EXEC`, and gives one reply for each. */
export class TransactionHooks implements Guarded {
  readonly hasScripts: boolean;
  frame: Frame;
  fenced: Set<number> | undefined = undefined;
  /** The node that answered. */
  node: string | undefined = undefined;
  /** How many frames each command has, if any is a script. */
  private sizes: number[] = [];

  constructor(
    private readonly commands: readonly QueuedCommand[],
    private readonly registry: ScriptRegistry,
  ) {
    this.hasScripts = commands.some((command) => !(command instanceof Frame));
    this.frame = this.build(undefined);
  }

  beforeSend(request: Request, _node: Node, connection: Connection, guard?: Field): boolean {
    if (this.hasScripts) this.frame = this.build(guard);
    // A missing function would be found out when it is too late to take the other commands back.
    if (this.fenced?.size && this.callsFunctions) this.registry.offerLibraries(connection);
    request.frame = this.frame;
    return false;
  }

  afterReply(wrapped: RawReply, request: Request): RawReply {
    this.node = request.node?.label;
    const replies = execReply(wrapped, request);
    if (!this.hasScripts || !Array.isArray(replies)) return replies;
    let next = 0;
    return this.commands.map((command, index) => {
      const start = next;
      next += this.sizes[index] as number;
      const own = replies.slice(start, next);
      return command instanceof Frame ? (own[0] as RawReply) : command.result(own, request);
    });
  }

  /** With `exactlyOnce` the commands run in a script, which gives their replies. */
  fromReplies(replies: RawReply[], request: Request): RawReply {
    this.node = request.node?.label;
    for (const [index, command] of this.commands.entries()) {
      const reply = replies[index] as RawReply;
      if (command instanceof Frame && !(reply instanceof Error)) checkReply(command.word, command, reply);
    }
    return replies;
  }

  private get callsFunctions(): boolean {
    let frame: Frame | undefined = this.frame;
    while (frame && !frame.word.startsWith('FCALL')) frame = frame.next;
    return frame !== undefined;
  }

  private build(guard: Field | undefined): Frame {
    return inTransaction(this.hasScripts ? this.withScripts(guard) : (this.commands as Frame[]));
  }

  private withScripts(guard: Field | undefined): Frame[] {
    const frames: Frame[] = [];
    const fenced = new Set<number>();
    this.sizes = this.commands.map((command) => {
      const own = command instanceof Frame ? [command] : command.queued(guard);
      if (own.length > 1) fenced.add(frames.length + 1);
      frames.push(...own);
      return own.length;
    });
    this.fenced = fenced;
    return frames;
  }
}
