import { ask } from '../connection/ask';
import type { Connection } from '../connection/connection';
import type { Field } from '../protocol/encode';
import type { Reply } from '../protocol/replies';
import type { Envelope } from '../routing/request';
import { Script } from './script';

const MOST_SCRIPTS = 1000;

/** The scripts and function libraries that were loaded through this client, kept for nodes that turn out to lack them. */
export class LoadedCode {
  private readonly scripts = new Map<string, Script>();
  private readonly libraries = new Map<string, Field>();
  /** The connections on which the libraries have been offered. */
  private offered = new WeakSet<Connection>();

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

  /**
   * For `FCALL`. The libraries go just ahead of the first one on each connection: loading them only after
   * a failure would let later commands overtake it. A node that has a library of that name keeps its own.
   */
  get functionCall(): Envelope | undefined {
    return this.libraries.size > 0 ? this.offering : undefined;
  }

  private readonly offering: Envelope = {
    prepare: (_request, _node, connection) => {
      if (this.offered.has(connection)) return false;
      this.offered.add(connection);
      for (const source of this.libraries.values())
        ask(connection, ['FUNCTION', 'LOAD', source]).catch(() => {});
      return false;
    },
    open: (reply) => {
      if (reply instanceof Error && reply.message === 'ERR Function not found') this.offered = new WeakSet();
      return reply;
    },
  };
}
