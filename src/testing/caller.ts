import type { Member } from './partitions';
import { HARNESS_USER } from './server-config';
import { findDialler, type Ports } from './socket-owner';

/** The cluster's own connections log in within their first bytes, as the harness or, in Redis 8, internally. */
const PEER_LOGIN = new RegExp(`\r\n(${HARNESS_USER}|internal connection)\r\n`);
/** A replica sends this and waits for the reply before it logs in. So may a client. */
const LONE_PING = '*1\r\n$4\r\nPING\r\n';
const GREETING_BYTES = 512;
/** Where a message on the cluster bus has its sender's id. */
const BUS_SENDER = [40, 80] as const;

export type PortKind = 'commands' | 'bus';

/** Who opened a relayed connection, as far as its first bytes and the system tell. */
export class Caller {
  private greeting = '';
  private hasLoggedInAsPeer = false;
  private search: { found: Member | undefined } | undefined;

  constructor(
    private readonly kind: PortKind,
    private readonly ports: Ports,
    private readonly members: ReadonlySet<Member>,
  ) {}

  /** Whether the connection is the cluster's own, and not a client's. */
  get isPeer(): boolean {
    if (this.kind === 'bus' || this.hasLoggedInAsPeer) return true;
    return this.greeting === LONE_PING && this.node !== undefined;
  }

  /** The node that a peer's connection comes from. The first use may take milliseconds. */
  get node(): Member | undefined {
    if (this.greeting === '') return undefined;
    this.search ??= { found: this.namedSender() ?? findDialler(this.ports, this.members) };
    return this.search.found;
  }

  overhear(chunk: Buffer): void {
    if (this.greeting.length === GREETING_BYTES) return;
    this.greeting += chunk.toString('latin1', 0, GREETING_BYTES - this.greeting.length);
    this.hasLoggedInAsPeer = PEER_LOGIN.test(this.greeting);
  }

  private namedSender(): Member | undefined {
    if (this.kind !== 'bus') return undefined;
    const sender = this.greeting.slice(...BUS_SENDER);
    return Array.from(this.members).find(({ id }) => id === sender);
  }
}
