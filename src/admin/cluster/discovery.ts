import { type Address, formatAddress, mapped } from '../../base/address';
import { invalidArgument, quote, SlotwiseError } from '../../base/errors';
import type { ClusterOptions } from '../../base/options';
import { parseSeeds } from '../../base/seeds';
import { LONGEST_TIMER_MS } from '../../base/timers';
import { connectionSettings } from '../../client/settings';
import type { ConnectionSettings } from '../../connection/socket';
import { findWrongPort } from '../../connection/wrong-port';
import type { NodeEntry, NodeList } from '../../topology/cluster-nodes';
import { AdminNode } from './admin-node';
import { readNodeList, readNodeLists } from './node-lists';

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

export const nameOf = (node: AdminNode): NodeName => ({ id: node.id, address: String(node) });

/** Finds a cluster's nodes from its seeds, and owns the connections to them. */
export class Discovery {
  readonly seeds: readonly Address[];
  private readonly settings: ConnectionSettings;
  private readonly patienceMs: number;
  private readonly mapAddress: AdminOptions['mapAddress'];
  private readonly nodes = new Map<string, AdminNode>();
  /** The other addresses that a node goes by. */
  private readonly aliases = new WeakMap<AdminNode, string[]>();
  private closed = false;

  constructor(seeds: unknown, options: AdminOptions) {
    const { addresses, settings } = parseSeeds(seeds);
    this.seeds = addresses;
    this.settings = { ...connectionSettings(options, settings, addresses), database: 0 };
    this.patienceMs = Math.min(options.timeoutMs ?? 300_000, LONGEST_TIMER_MS);
    this.mapAddress = options.mapAddress;
  }

  /** Every node that the first seed to answer knows, or that one of those knows. Dead ones are included. */
  async discover(): Promise<AdminNode[]> {
    const found = new Map<string, AdminNode>();
    const note = (nodeList: NodeList, source: Address): void => {
      for (const entry of nodeList.entries)
        if (!found.has(entry.id) && !entry.flags.includes('handshake'))
          found.set(entry.id, this.enrol(entry, source));
    };
    note(...(await this.readFromSeeds()));
    for (const [node, nodeList] of await readNodeLists([...found.values()])) note(nodeList, node.address);
    return [...found.values()];
  }

  /** The server at an address, whether or not it is in the cluster. */
  async reach(address: Address): Promise<AdminNode> {
    return this.nodeFor((await this.nodeListAt(address)).self.id, address);
  }

  /** The node that an id, the start of just one id, or an address names. */
  find(nodes: readonly AdminNode[], name: unknown): AdminNode {
    if (typeof name !== 'string' || name === '')
      throw invalidArgument('Name a node by its id, the start of its id, or its host:port.');
    const wanted = name.toLowerCase();
    const matches = nodes.filter(
      (node) =>
        node.id.startsWith(wanted) || [String(node), ...(this.aliases.get(node) ?? [])].includes(wanted),
    );
    if (matches.length === 1) return matches[0] as AdminNode;
    // Anything else may hold a password.
    const shown = /^([\w.-]+|\[[\da-f:]+])(:\d{1,5})?$/i.test(name) ? quote(name) : 'that name';
    const list = (nodes: readonly AdminNode[]): string =>
      nodes.map((node) => `${node.id.slice(0, 12)} (${node})`).join(', ');
    throw invalidArgument(
      matches.length > 1
        ? `More than one node goes by ${shown}: ${list(matches)}.`
        : `No node goes by ${shown}. The cluster has ${list(nodes)}.`,
    );
  }

  close(): void {
    this.closed = true;
    for (const node of this.nodes.values()) node.disconnect();
  }

  private async readFromSeeds(): Promise<[NodeList, Address]> {
    // The seeds may all have been removed since.
    const known = [...this.nodes.values()].filter((node) => this.aliases.has(node));
    let lone: [NodeList, Address] | undefined;
    let failure: unknown;
    for (const address of [...this.seeds, ...known.map((node) => node.address)]) {
      try {
        const nodeList = await this.nodeListAt(address);
        if (nodeList.entries.length > 1 || nodeList.self.ranges.length > 0) return [nodeList, address];
        lone ??= [nodeList, address];
      } catch (error) {
        failure ??= error;
      }
    }
    if (lone) return lone;
    throw failure;
  }

  private async nodeListAt(address: Address): Promise<NodeList> {
    if (this.closed)
      throw new SlotwiseError('CLOSED', 'This Admin has been closed.', { outcome: 'not-applied' });
    const probe = new AdminNode('', address, this.settings, this.settings.connectTimeoutMs);
    try {
      return await readNodeList(probe);
    } catch (error) {
      const isMute = ['CONNECTION_LOST', 'PROTOCOL'].includes((error as SlotwiseError).code);
      throw (isMute && (await findWrongPort(address, this.settings))) || error;
    } finally {
      probe.disconnect();
    }
  }

  private enrol({ id, address, hostname, flags }: NodeEntry, source: Address): AdminNode {
    let dialled = address;
    if (!address.host)
      dialled = flags.includes('myself') ? source : { host: source.host, port: address.port };
    else if (this.mapAddress) dialled = mapped(this.mapAddress, address);
    const node = this.nodeFor(id, hostname ? { ...dialled, announcedHost: hostname } : dialled);
    const others = [
      address,
      ...(hostname ? [{ ...address, host: hostname }] : []),
      ...(flags.includes('myself') ? [source] : []),
    ];
    this.aliases.set(node, others.map(formatAddress));
    return node;
  }

  private nodeFor(id: string, address: Address): AdminNode {
    const key = `${id} ${formatAddress(address)}`;
    const node = this.nodes.get(key) ?? new AdminNode(id, address, this.settings, this.patienceMs);
    this.nodes.set(key, node);
    return node;
  }
}
