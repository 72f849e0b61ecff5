import { SlotwiseError } from '../base/errors';
import type { Node } from '../nodes/node';
import { type NodeEntry, NodeList } from './node-list';

/** Looks that must agree. They span more than a redial's backoff, so a node that has just come back is cleared. */
const LOOKS = 3;
const DEFINITE = /ECONNREFUSED|ENOTFOUND/;

/**
 * Tells a node that is down, which calls should wait for, from one that is up at an address which this
 * client cannot reach, which they should hear of. The cluster's own traffic with the node is the evidence.
 */
export class Reachability {
  private readonly suspects = new WeakMap<Node, { firstPong: number; looks: number }>();
  private looking = false;

  constructor(private readonly onUnreachable: (node: Node, error: SlotwiseError) => void) {}

  /** `ids` holds the nodes that calls wait for and that no dial has ever reached. */
  async look(ids: Map<Node, string>, witness: Node): Promise<void> {
    if (this.looking) return;
    this.looking = true;
    try {
      const list = new NodeList(String(await witness.ask('CLUSTER', 'NODES')));
      for (const [node, id] of ids) this.judge(node, list.entry(id));
    } catch {
      // With no evidence, calls wait until their deadline.
    } finally {
      this.looking = false;
    }
  }

  private judge(node: Node, entry: NodeEntry | undefined): void {
    const { failure } = node;
    if (!failure || !entry?.linked || entry.flags.some((flag) => flag.startsWith('fail'))) {
      this.suspects.delete(node);
      return;
    }
    const suspect = this.suspects.get(node) ?? { firstPong: entry.pongAt, looks: 0 };
    this.suspects.set(node, suspect);
    // A host that has died keeps its link until the node timeout, but neither refuses nor answers pings.
    const isUp =
      entry.flags.includes('myself') || DEFINITE.test(failure.message) || entry.pongAt > suspect.firstPong;
    if (!isUp || ++suspect.looks < LOOKS) return;
    const message =
      `The cluster announces ${node.label}, and that node is up, but it cannot be reached from here. ${failure.message} ` +
      'Have the nodes announce addresses that can be reached, or translate them with mapAddress.';
    this.onUnreachable(
      node,
      new SlotwiseError('UNREACHABLE', message, { outcome: 'not-applied', node: node.label, cause: failure }),
    );
  }
}
