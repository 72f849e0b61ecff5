import type { Address } from '../base/address';
import type { Argument } from '../protocol/encode';
import type { Reply } from '../protocol/reader';
import { Connection, sendDirect } from './connection';
import { handshake } from './handshake';
import { type ConnectionSettings, DEFAULT_CONNECTION_SETTINGS } from './socket';

/** A plain, pipelined connection to one node, for work that must reach that node and no other. */
export class Link {
  private constructor(private readonly connection: Connection) {}

  static async open(address: Address, settings: Partial<ConnectionSettings> = {}): Promise<Link> {
    const complete = { ...DEFAULT_CONNECTION_SETTINGS, ...settings };
    const connection = new Connection(address, complete);
    await handshake(connection, complete);
    return new Link(connection);
  }

  get closed(): boolean {
    return this.connection.failure !== undefined;
  }

  get ip(): string | undefined {
    return this.connection.ip;
  }

  call(...command: Argument[]): Promise<Reply> {
    return sendDirect(this.connection, command);
  }

  /** As `call`, with bulk replies as `Buffer`s. */
  callBuffers(...command: Argument[]): Promise<Reply> {
    return sendDirect(this.connection, command, true);
  }

  close(): void {
    this.connection.destroy();
  }
}
