import { ask } from '../connection/ask';
import type { Connection } from '../connection/connection';
import type { Field, Frame } from '../protocol/encode';
import type { Reply } from '../protocol/replies';
import { type Request, Resend } from '../routing/request';
import { runScript, Script } from './script';

const MOST_SCRIPTS = 1000;

/** The scripts and function libraries that were loaded through this client, kept for nodes that turn out to lack them. */
export class LoadedCode {
  private readonly scripts = new Map<string, Script>();
  private readonly libraries = new Map<string, Field>();

  /** Sees to it that a node has the script or function that the request names, if the client loaded it. */
  supply(request: Request): void {
    const { frame } = request;
    if (callsFunction(frame)) this.supplyLibraries(request);
    const script = this.scriptNamedBy(frame);
    if (script) runScript(request, script, frame.fields.slice(1), suffixOf(frame));
  }

  /** `NOSCRIPT` would come when it is too late to take a transaction's other commands back, so a script goes whole. */
  inTransaction(frame: Frame): Frame {
    return this.scriptNamedBy(frame)?.inTransaction(frame.fields.slice(1), suffixOf(frame)) ?? frame;
  }

  /** Takes note of a whole-cluster command as it is issued. */
  onCommand(name: string, fields: readonly Field[]): void {
    const [, argument] = fields;
    if (name === 'SCRIPT LOAD' && argument !== undefined) {
      const script = new Script(argument);
      const [oldest = ''] = this.scripts.keys();
      if (this.scripts.size >= MOST_SCRIPTS) this.scripts.delete(oldest);
      this.scripts.set(script.sha, script);
    } else if (name === 'FUNCTION DELETE') this.libraries.delete(String(argument));
    else if (name === 'FUNCTION FLUSH' || name === 'FUNCTION RESTORE') this.libraries.clear();
  }

  onReply(name: string, fields: readonly Field[], reply: Reply): void {
    if (name === 'FUNCTION LOAD') this.libraries.set(String(reply), fields.at(-1) as Field);
  }

  /** Has an `FCALL` find its library, in the way that `runScript` has an `EVALSHA` find its script. */
  private supplyLibraries(request: Request): void {
    if (this.libraries.size === 0) return;
    const keys = request.keyList;
    if (keys.length > 0) request.claim = { keys, lane: this, optional: true };
    let wasMissing = false;
    request.envelope = {
      prepare: (_request, _node, connection) => {
        if (wasMissing || (keys.length > 0 && request.claim === undefined)) this.offerLibraries(connection);
        return false;
      },
      open: (reply) => {
        if (wasMissing || !(reply instanceof Error) || reply.message !== 'ERR Function not found')
          return reply;
        wasMissing = true;
        request.settlement?.holdAll();
        return Resend.Now;
      },
    };
  }

  /** A node that has a library of the same name keeps its own. */
  offerLibraries(connection: Connection): void {
    for (const source of this.libraries.values())
      ask(connection, ['FUNCTION', 'LOAD', source]).catch(() => {});
  }

  private scriptNamedBy({ word, fields }: Frame): Script | undefined {
    return word.startsWith('EVALSHA') ? this.scripts.get(String(fields[0]).toLowerCase()) : undefined;
  }
}

export function callsFunction({ word }: Frame): boolean {
  return word === 'FCALL' || word === 'FCALL_RO';
}

function suffixOf({ word }: Frame): string {
  return word.slice('EVALSHA'.length);
}
