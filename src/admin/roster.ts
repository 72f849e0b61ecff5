import { type Address, formatAddress, mapped } from '../base/address';
import { invalidArgument, quote, SlotwiseError } from '../base/errors';
import type { ClusterOptions } from '../base/options';
import { parseSeeds } from '../base/seeds';
import { LONGEST_TIMER_MS } from '../base/timers';
import { connectionSettings } from '../client/settings';
import type { ConnectionSettings } from '../connection/socket';
import { findWrongPort } from '../connection/wrong-port';
import type { NodeEntry, NodeList } from '../topology/cluster-nodes';
import { Member } from './member';
import { readView, readViews } from './view';

type Shared = 'username' | 'password' | 'credentials' | 'tls' | 'mapAddress' | 'name' | 'connectTimeoutMs';

export interface AdminOptions extends Pick<ClusterOptions, Shared> {
  /** How long a node may owe a reply and stay silent. Default 300,000. */
  timeoutMs?: number | undefined;
}

/** A node, as plans and reports name it. */
export interface NodeName {
  id: string;
  /** `host:port`, as it is dialled. */
  address: string;
}

export const nameOf = (member: Member): NodeName => ({ id: member.id, address: String(member) });

/** Finds a cluster's nodes from its seeds, and owns the connections to them. */
export class Roster {
  readonly seeds: readonly Address[];
  private readonly settings: ConnectionSettings;
  private readonly patienceMs: number;
  private readonly mapAddress: AdminOptions['mapAddress'];
  private readonly members = new Map<string, Member>();
  /** The other addresses that a node goes by. */
  private readonly aliases = new WeakMap<Member, string[]>();
  private closed = false;

  constructor(seeds: unknown, options: AdminOptions) {
    const { addresses, settings } = parseSeeds(seeds);
    this.seeds = addresses;
    this.settings = { ...connectionSettings(options, settings, addresses), database: 0 };
    this.patienceMs = Math.min(options.timeoutMs ?? 300_000, LONGEST_TIMER_MS);
    this.mapAddress = options.mapAddress;
  }

  /** Every node that the first seed to answer knows, or that one of those knows. Dead ones are included. */
  async discover(): Promise<Member[]> {
    const found = new Map<string, Member>();
    const note = (view: NodeList, asked: Address): void => {
      for (const entry of view.entries)
        if (!found.has(entry.id) && !entry.flags.includes('handshake'))
          found.set(entry.id, this.enrol(entry, asked));
    };
    note(...(await this.askSeeds()));
    for (const [member, view] of await readViews([...found.values()])) note(view, member.address);
    return [...found.values()];
  }

  /** The server at an address, whether or not it is in the cluster. */
  async reach(address: Address): Promise<Member> {
    return this.member((await this.viewAt(address)).self.id, address);
  }

  /** The node that an id, the start of just one id, or an address names. */
  find(members: readonly Member[], name: unknown): Member {
    if (typeof name !== 'string' || name === '')
      throw invalidArgument('Name a node by its id, the start of its id, or its host:port.');
    const wanted = name.toLowerCase();
    const matches = members.filter(
      (member) =>
        member.id.startsWith(wanted) ||
        [String(member), ...(this.aliases.get(member) ?? [])].includes(wanted),
    );
    if (matches.length === 1) return matches[0] as Member;
    // Anything else may hold a password.
    const shown = /^([\w.-]+|\[[\da-f:]+])(:\d{1,5})?$/i.test(name) ? quote(name) : 'that name';
    const list = (nodes: readonly Member[]): string =>
      nodes.map((node) => `${node.id.slice(0, 12)} (${node})`).join(', ');
    throw invalidArgument(
      matches.length > 1
        ? `More than one node goes by ${shown}: ${list(matches)}.`
        : `No node goes by ${shown}. The cluster has ${list(members)}.`,
    );
  }

  close(): void {
    this.closed = true;
    for (const member of this.members.values()) member.disconnect();
  }

  private async askSeeds(): Promise<[NodeList, Address]> {
    // The seeds may all have been removed since.
    const known = [...this.members.values()].filter((member) => this.aliases.has(member));
    let lone: [NodeList, Address] | undefined;
    let failure: unknown;
    for (const address of [...this.seeds, ...known.map((member) => member.address)]) {
      try {
        const view = await this.viewAt(address);
        if (view.entries.length > 1 || view.self.ranges.length > 0) return [view, address];
        lone ??= [view, address];
      } catch (error) {
        failure ??= error;
      }
    }
    if (lone) return lone;
    throw failure;
  }

  private async viewAt(address: Address): Promise<NodeList> {
    if (this.closed)
      throw new SlotwiseError('CLOSED', 'This Admin has been closed.', { outcome: 'not-applied' });
    const probe = new Member('', address, this.settings, this.settings.connectTimeoutMs);
    try {
      return await readView(probe);
    } catch (error) {
      const isMute = ['CONNECTION_LOST', 'PROTOCOL'].includes((error as SlotwiseError).code);
      throw (isMute && (await findWrongPort(address, this.settings))) || error;
    } finally {
      probe.disconnect();
    }
  }

  private enrol({ id, address, hostname, flags }: NodeEntry, asked: Address): Member {
    let dialled = address;
    if (!address.host) dialled = flags.includes('myself') ? asked : { host: asked.host, port: address.port };
    else if (this.mapAddress) dialled = mapped(this.mapAddress, address);
    const member = this.member(id, hostname ? { ...dialled, announcedHost: hostname } : dialled);
    const others = [
      address,
      ...(hostname ? [{ ...address, host: hostname }] : []),
      ...(flags.includes('myself') ? [asked] : []),
    ];
    this.aliases.set(member, others.map(formatAddress));
    return member;
  }

  private member(id: string, address: Address): Member {
    const key = `${id} ${formatAddress(address)}`;
    const member = this.members.get(key) ?? new Member(id, address, this.settings, this.patienceMs);
    this.members.set(key, member);
    return member;
  }
}
