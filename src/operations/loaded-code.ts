import { ask } from '../connection/ask';
import type { Connection } from '../connection/connection';
import type { Field } from '../protocol/encode';
import type { Reply } from '../protocol/replies';
import { type Request, Resend } from '../routing/request';
import { Script } from './script';

const MOST_SCRIPTS = 1000;

/** The scripts and function libraries that were loaded through this client, kept for nodes that turn out to lack them. */
export class LoadedCode {
  private readonly scripts = new Map<string, Script>();
  private readonly libraries = new Map<string, Field>();

  script(sha: Field | undefined): Script | undefined {
    return this.scripts.get(String(sha).toLowerCase());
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
  supplyLibraries(request: Request): void {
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
}
