import type { Address } from '../base/address';
import { SlotwiseError } from '../base/errors';
import { absentKeyBeside } from '../protocol/slot';
import { Connection, sendDirect } from './connection';
import { handshake, isRejection } from './handshake';
import type { ConnectionSettings } from './socket';

/** How a server knows one of its connections. The id alone may be someone else's on another server. */
export interface ClientIdentity {
  readonly id: string;
  readonly addr: string;
}

/** Gives nothing if the server will not say. */
export async function askIdentity(connection: Connection): Promise<ClientIdentity | undefined> {
  const fields = clientFields(await sendDirect(connection, ['CLIENT', 'INFO']).catch(() => ''));
  const [id, addr] = [fields.get('id'), fields.get('addr')];
  return id && addr ? { id, addr } : undefined;
}

function clientFields(line: unknown): Map<string, string> {
  const fields = typeof line === 'string' ? line.trim().split(' ') : [];
  return new Map(fields.map((field) => field.split('=') as [string, string]));
}

/** A link may take turns between connections by this much. A server that lists a live one sees some of it arrive by then. */
const LARGEST_BURST = 128 * 1024;
const FIRST_PADDING = 4 * 1024;
const LARGEST_PADDING = 256 * 1024;

/** A fresh connection, on which a node is asked whether it serves writes, and what it sees of a silent connection. */
export class Probe {
  readonly connection: Connection;
  /** Whether the node has let it in. */
  isAlive = false;
  isAsking = true;
  /** Checks in a row that found the node serving, and doing nothing for the silent connection. */
  idleChecks = 0;
  /** The bytes that those checks have carried. */
  carried = 0;

  // What the latest check found.
  /** The node is `BUSY` or `LOADING`. */
  isRefusing = false;
  /** The node lists the silent connection. */
  seesConnection = false;
  /** It is still receiving that connection's command, or is working on it in the background. */
  seesWork = false;
  mayBePaused = false;
  private received: string | undefined = undefined;

  constructor(
    address: Address,
    settings: ConnectionSettings,
    private readonly silent: Connection,
    private readonly identity: ClientIdentity | undefined,
    /** How many bytes must pass here to show that the link would have carried the silent connection's by now. */
    readonly mustCarry: number,
  ) {
    this.connection = new Connection(address, settings);
    handshake(this.connection, settings).then(
      () => {
        this.isAlive = true;
        void this.check();
      },
      () => {},
    );
  }

  /** Whether it has ended, and not because the node turned it away. */
  get hasFailed(): boolean {
    const { failure } = this.connection;
    return failure !== undefined && !isRejection(failure);
  }

  /** `PING` is answered during a pause of writes. A script waits with them, and this one does nothing. */
  async check(padding = 0): Promise<void> {
    const { connection, silent, identity } = this;
    const ask = (...command: (string | Buffer)[]): Promise<unknown> =>
      sendDirect(connection, command).catch((error: SlotwiseError) => error);
    this.isAsking = true;
    const [, listed, ran] = await Promise.all([
      padding > 0 && ask('PING', Buffer.alloc(padding, ' ')),
      identity && ask('CLIENT', 'LIST', 'ID', identity.id),
      ask('EVAL', 'return 1', '0'),
    ]);
    this.observe(clientFields(listed));
    const mayHideAPause = (reply: unknown): boolean =>
      reply instanceof Error && !this.seesConnection && !silent.awaitsOnlyReads;
    // Where scripts need a key or are withheld, a write that finds nothing to do waits as well. Its key is beside
    // one of the silent connection's, so that this node serves it and the user may touch it.
    const last = mayHideAPause(ran) ? await ask('DEL', absentKeyBeside(silent.awaitedKey ?? 'probe')) : ran;
    if (connection.failure) return;
    this.isAsking = false;
    this.isRefusing = last instanceof SlotwiseError && ['BUSY', 'LOADING'].includes(last.code);
    this.mayBePaused = mayHideAPause(last);
    const isIdle = !this.isRefusing && !this.seesWork;
    this.idleChecks = isIdle ? this.idleChecks + 1 : 0;
    this.carried = isIdle ? this.carried + padding : 0;
    const enough = Math.min(this.mustCarry, this.seesConnection ? LARGEST_BURST : Infinity);
    if (this.idleChecks > 1 && this.carried < enough)
      await this.check(Math.min(Math.max(FIRST_PADDING, this.carried), LARGEST_PADDING));
  }

  private observe(fields: Map<string, string>): void {
    const before = this.received;
    this.seesConnection = this.identity !== undefined && fields.get('addr') === this.identity.addr;
    this.received = this.seesConnection ? `${fields.get('qbuf')} ${fields.get('argv-mem')}` : undefined;
    const isBlocked = fields.get('flags')?.includes('b') === true;
    this.seesWork = this.seesConnection && (isBlocked || (before ?? this.received) !== this.received);
  }
}
