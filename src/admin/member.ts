import { type Address, formatAddress } from '../base/address';
import { SlotwiseError } from '../base/errors';
import { Link } from '../connection/link';
import type { ConnectionSettings } from '../connection/settings';
import type { Argument } from '../protocol/encode';
import type { Reply } from '../protocol/replies';

/** One server under administration. A lost connection is replaced at the next call; no call is resent. */
export class Member {
  private link: Link | undefined;
  private opening: Promise<Link> | undefined;

  /** Connects at the first call. `open` asks a cluster node for its id. */
  constructor(
    readonly id: string,
    readonly address: Address,
    readonly settings: Partial<ConnectionSettings>,
  ) {}

  static async open(address: Address, settings: Partial<ConnectionSettings> = {}): Promise<Member> {
    const link = await Link.open(address, settings);
    try {
      const member = new Member(String(await link.call('CLUSTER', 'MYID')), address, settings);
      member.link = link;
      return member;
    } catch (error) {
      link.close();
      throw error;
    }
  }

  async call(...command: Argument[]): Promise<Reply> {
    return (await this.connected()).call(...command);
  }

  async callBuffers(...command: Argument[]): Promise<Reply> {
    return (await this.connected()).callBuffers(...command);
  }

  /** Reads a reply made of `name:value` lines, such as that of `INFO`. */
  async fields(...command: Argument[]): Promise<Record<string, string>> {
    const lines = String(await this.call(...command)).matchAll(/^(\w+):(.*)$/gm);
    return Object.fromEntries(Array.from(lines, ([, name, value]) => [name, value]));
  }

  disconnect(): void {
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

  private connected(): Link | Promise<Link> {
    if (this.link && !this.link.closed) return this.link;
    this.opening ??= Link.open(this.address, this.settings)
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
