import { type Address, formatAddress } from '../../base/address';
import { SlotwiseError } from '../../base/errors';
import { SilenceTimer } from '../../base/stalls';
import { Link } from '../../connection/link';
import type { ConnectionSettings } from '../../connection/socket';
import { ConnectionError } from '../../connection/socket';
import type { Argument } from '../../protocol/encode';
import type { Reply } from '../../protocol/reader';

const DIAL_ATTEMPTS = 10;

/** One server under administration. A lost connection is replaced at the next call; no call is resent. */
export class AdminNode {
  private link: Link | undefined;
  private opening: Promise<Link> | undefined;
  private readonly siblings = new Map<string, AdminNode>();
  private owed = 0;
  private answered = 0;
  private silence: SilenceTimer | undefined;

  /** Connects at the first call. `open` asks a cluster node for its id. */
  constructor(
    readonly id: string,
    readonly address: Address,
    readonly settings: Partial<ConnectionSettings>,
    /** How long it may owe a reply and send none, before the connection is given up. */
    private readonly patienceMs?: number,
  ) {}

  static async open(address: Address, settings: Partial<ConnectionSettings> = {}): Promise<AdminNode> {
    const link = await Link.open(address, settings);
    try {
      const node = new AdminNode(String(await link.call('CLUSTER', 'MYID')), address, settings);
      node.link = link;
      return node;
    } catch (error) {
      link.close();
      throw error;
    }
  }

  async call(...command: Argument[]): Promise<Reply> {
    return this.withPatience((await this.connected()).call(...command));
  }

  async callBuffers(...command: Argument[]): Promise<Reply> {
    return this.withPatience((await this.connected()).callBuffers(...command));
  }

  /** The IP address that it is reached at. */
  async ip(): Promise<string> {
    return (await this.connected()).ip ?? this.address.host;
  }

  get database(): number {
    return this.settings.database ?? 0;
  }

  /** Another connection to the same server, closed along with this one. Number 0 in its own database is this one. */
  sibling(database: number, number = 0): AdminNode {
    if (database === this.database && number === 0) return this;
    const name = `${database}/${number}`;
    const sibling =
      this.siblings.get(name) ??
      new AdminNode(this.id, this.address, { ...this.settings, database }, this.patienceMs);
    this.siblings.set(name, sibling);
    return sibling;
  }

  /** Reads a reply made of `name:value` lines, such as that of `INFO`. */
  async fields(...command: Argument[]): Promise<Record<string, string>> {
    const lines = String(await this.call(...command)).matchAll(/^(\w+):(.*)$/gm);
    return Object.fromEntries(Array.from(lines, ([, name, value]) => [name, value]));
  }

  /** The value of a server setting, or `''` if the server has none of that name. */
  async config(name: string): Promise<string> {
    return ((await this.call('CONFIG', 'GET', name)) as string[])[1] ?? '';
  }

  disconnect(): void {
    for (const sibling of this.siblings.values()) sibling.disconnect();
    this.link?.close();
    this.opening?.then(
      (link) => link.close(),
      () => {},
    );
  }

  /** The error for a change that this node's state rules out, raised before anything is changed. */
  refusal(reason: string): SlotwiseError {
    const node = String(this);
    return new SlotwiseError('CLUSTER_STATE', `${node} ${reason}.`, { outcome: 'not-applied', node });
  }

  toString(): string {
    return formatAddress(this.address);
  }

  private async withPatience(reply: Promise<Reply>): Promise<Reply> {
    if (this.patienceMs === undefined) return reply;
    if (this.owed++ === 0)
      this.silence = new SilenceTimer(
        this.patienceMs,
        () => this.link?.close(),
        () => this.answered,
      );
    try {
      return await reply;
    } finally {
      this.answered++;
      if (--this.owed === 0) this.silence?.cancel();
    }
  }

  /** A connection that is cut while it logs in has carried no call, so another may take its place. */
  private async dial(attempt = 1): Promise<Link> {
    try {
      return await Link.open(this.address, this.settings);
    } catch (error) {
      if (attempt === DIAL_ATTEMPTS || !ConnectionError.is('hung-up', error as SlotwiseError)) throw error;
      return this.dial(attempt + 1);
    }
  }

  private connected(): Link | Promise<Link> {
    if (this.link && !this.link.closed) return this.link;
    this.opening ??= this.dial()
      .then((link) => {
        this.link = link;
        return link;
      })
      .finally(() => {
        this.opening = undefined;
      });
    return this.opening;
  }
}
