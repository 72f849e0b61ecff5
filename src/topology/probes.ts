import { SlotwiseError } from '../base/errors';
import { clearInterval, setInterval } from '../base/timers';
import { isWithheld } from '../connection/handshake';
import { ConnectionError } from '../connection/socket';
import type { Node } from '../nodes/node';
import { type NodeEntry, NodeList } from './cluster-nodes';

const GAP_MS = 50;

export interface PromotionListener {
  /** The replicas of primaries that have failed, and that calls are waiting for. */
  failoverCandidates(): Node[];
  onPromoted(node: Node): Promise<unknown>;
}

/** Watches for a promotion between refreshes. `ROLE` is cheap enough to ask far more often than the map. */
export class PromotionPoller {
  private timer: NodeJS.Timeout | undefined = undefined;
  /** Those that owe an answer, or whose answer needs no repeating. */
  private readonly skipped = new Set<Node>();

  constructor(private readonly listener: PromotionListener) {}

  /** Runs until there is no candidate to watch. */
  start(): void {
    this.timer ??= setInterval(() => this.poll(), GAP_MS).unref();
  }

  stop(): void {
    clearInterval(this.timer);
    this.timer = undefined;
    this.skipped.clear();
  }

  private poll(): void {
    const candidates = this.listener.failoverCandidates();
    if (candidates.length === 0) this.stop();
    for (const candidate of candidates)
      if (!this.skipped.has(candidate) && !candidate.backingOff) void this.checkRole(candidate);
  }

  private async checkRole(candidate: Node): Promise<void> {
    this.skipped.add(candidate);
    try {
      const [role] = (await candidate.sendDirect('ROLE')) as string[];
      if (role === 'master') await this.listener.onPromoted(candidate);
      else this.skipped.delete(candidate);
    } catch (error) {
      if (!isWithheld(error as SlotwiseError)) this.skipped.delete(candidate);
    }
  }
}

/** Checks that must agree. They span more than a redial's backoff, so a node that has just come back is cleared. */
const AGREEING_CHECKS = 3;

/**
 * Tells a node that is down, which calls should wait for, from one that is up at an address which this
 * client cannot reach, which they should hear of. The cluster's own traffic with the node is the evidence.
 */
export class Reachability {
  private readonly suspects = new WeakMap<Node, { firstPong: number; checks: number }>();
  private isChecking = false;

  constructor(private readonly onUnreachable: (node: Node, error: SlotwiseError) => void) {}

  /** `ids` holds the nodes that calls wait for and that no dial has ever reached. */
  async check(ids: Map<Node, string>, witness: Node): Promise<void> {
    if (this.isChecking) return;
    this.isChecking = true;
    try {
      const list = new NodeList(String(await witness.sendDirect('CLUSTER', 'NODES')));
      for (const [node, id] of ids) this.judge(node, list.entry(id));
    } catch {
      // With no evidence, calls wait until their deadline.
    } finally {
      this.isChecking = false;
    }
  }

  private judge(node: Node, entry: NodeEntry | undefined): void {
    const { failure } = node;
    if (!failure || !entry?.linked || entry.flags.some((flag) => flag.startsWith('fail'))) {
      this.suspects.delete(node);
      return;
    }
    const suspect = this.suspects.get(node) ?? { firstPong: entry.pongAt, checks: 0 };
    this.suspects.set(node, suspect);
    // A host that has died keeps its link until the node timeout, but neither refuses nor answers pings.
    // A replica that is linked and has never answered one is a proxy's invention, and no better word will come.
    const isUp =
      entry.flags.includes('myself') ||
      (entry.primaryId !== undefined && entry.pongAt === 0) ||
      ConnectionError.is('absent', failure) ||
      entry.pongAt > suspect.firstPong;
    if (!isUp || ++suspect.checks < AGREEING_CHECKS) return;
    const message =
      `The cluster announces ${node.label}, and that node is up, but it cannot be reached from here. ${failure.message} ` +
      'Have the nodes announce addresses that can be reached, or translate them with mapAddress.';
    this.onUnreachable(
      node,
      new SlotwiseError('UNREACHABLE', message, { outcome: 'not-applied', node: node.label, cause: failure }),
    );
  }
}
