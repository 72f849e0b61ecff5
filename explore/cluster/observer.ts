import { setTimeout as sleep } from 'node:timers/promises';
import { keySlot } from '../../src';
import type { AdminNode } from '../../src/admin/cluster/admin-node';
import { readNodeList } from '../../src/admin/cluster/node-lists';
import type { NodeList } from '../../src/topology/cluster-nodes';
import { startHeartbeat } from '../heartbeat';
import { now, type Tenure, type Trouble } from '../history';
import { TAGS } from '../keys';

const POLL_MS = 150;
const SLOW_MS = 250;

interface Report {
  readonly nodeList: NodeList;
  readonly isUp: boolean;
  readonly at: number;
}

/**
 * Asks every server how it is, past the relays. So the checks know what the cluster could have served,
 * whatever a fault led to and however loaded the machine is.
 */
export class Observer {
  readonly troubles: Trouble[] = [];
  readonly tenures: Tenure[] = [];
  private readonly reports = new Map<string, Report>();
  private isStopped = false;
  private readonly heartbeat = startHeartbeat((from) => {
    if (from) this.troubles.push({ kind: 'starved', nodes: [], from, until: now() });
  });

  /** `servers` is by announced address. */
  constructor(private readonly servers: Map<string, AdminNode>) {
    for (const [node, server] of servers) void this.watch(node, server);
  }

  ownerOf(tag: string): string | undefined {
    return this.tenureOf(tag)?.node;
  }

  /** The node that last said that it is a primary with slots, and has the highest epoch. */
  primaryAmong(nodes: string[]): string | undefined {
    return this.newest(nodes, ({ self }) => self.ranges.length > 0);
  }

  /** Whether all of these have just said that they are up, and agree on the tag's owner. */
  isSettled(tag: string, nodes = [...this.servers.keys()]): boolean {
    return nodes.every((node) => this.isServing(node) && this.agrees(node, tag));
  }

  stop(): void {
    this.isStopped = true;
    clearInterval(this.heartbeat);
    for (const server of this.servers.values()) server.disconnect();
  }

  private async watch(node: string, server: AdminNode): Promise<void> {
    for (; !this.isStopped; await sleep(POLL_MS)) {
      const from = now();
      const silence: Trouble = { kind: 'slow', nodes: [node], from: from - POLL_MS, until: Infinity };
      const timer = setTimeout(() => this.troubles.push(silence), SLOW_MS);
      const report = await this.ask(server).catch(() => undefined);
      clearTimeout(timer);
      silence.until = now();
      if (!report?.isUp) this.extend({ ...silence, kind: 'refusing', until: now() + POLL_MS });
      if (report) this.reports.set(node, report);
      if (report) for (const tag of TAGS) this.review(tag);
    }
  }

  /** Unlike `PING`, a script waits out a pause of writes. */
  private async ask(server: AdminNode): Promise<Report> {
    const [info, nodeList] = await Promise.all([
      server.fields('CLUSTER', 'INFO'),
      readNodeList(server),
      server.call('EVAL', 'return 1', 0),
    ]);
    return { nodeList, isUp: info.cluster_state === 'ok', at: now() };
  }

  private review(tag: string): void {
    const nodes = [...this.servers.keys()];
    const slot = keySlot(tag);
    const owner = this.newest(nodes, (nodeList) => nodeList.ownerOf(slot) === nodeList.self);
    const tenure = this.tenureOf(tag);
    if (owner && owner !== tenure?.node) {
      if (tenure) tenure.until = now();
      this.tenures.push({ tag, node: owner, from: tenure ? now() : 0, until: Infinity });
    }
    if (!owner || nodes.some((node) => this.isServing(node) && !this.agrees(node, tag)))
      this.extend({ kind: 'disputed', nodes: [], tag, from: now() - POLL_MS, until: now() + POLL_MS });
  }

  private tenureOf(tag: string): Tenure | undefined {
    return this.tenures.findLast((tenure) => tenure.tag === tag);
  }

  private newest(nodes: string[], claims: (nodeList: NodeList) => boolean): string | undefined {
    const epochOf = (node: string): number => {
      const nodeList = this.reports.get(node)?.nodeList;
      return nodeList && claims(nodeList) ? nodeList.self.epoch : -1;
    };
    return nodes.filter((node) => epochOf(node) >= 0).sort((a, b) => epochOf(b) - epochOf(a))[0];
  }

  private isServing(node: string): boolean {
    const report = this.reports.get(node);
    return report?.isUp === true && now() - report.at < POLL_MS + SLOW_MS;
  }

  private agrees(node: string, tag: string): boolean {
    const owner = this.servers.get(this.ownerOf(tag) ?? '');
    const nodeList = this.reports.get(node)?.nodeList;
    const slot = keySlot(tag);
    // A node that is importing a slot takes no notice of who else claims it.
    return nodeList?.ownerOf(slot)?.id === owner?.id || nodeList?.self.importing.has(slot) === true;
  }

  /** Adds a trouble, or lengthens the one that it goes on from. */
  private extend(trouble: Trouble): void {
    const { kind, tag, nodes, from, until } = trouble;
    const last = this.troubles.findLast(
      (it) => it.kind === kind && it.tag === tag && it.nodes[0] === nodes[0],
    );
    if (last && last.until >= from) last.until = until;
    else this.troubles.push(trouble);
  }
}
