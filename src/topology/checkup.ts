import type { SlotwiseError } from '../base/errors';
import { fieldsOf } from '../commands';
import { isWithheld } from '../connection/handshake';
import type { Node } from '../nodes/node';
import type { Topology } from './topology';

/** Asks a server what its slot map does not show: whether it is still fit to give one. */
export class Checkup {
  /** Whether the node that gave the latest map finds the cluster down, as one that is cut off does. */
  sawOutage = false;
  /** The nodes that last found the cluster down, and whether another has found it up since. */
  private readonly doubters = new Map<Node, boolean>();
  private readonly cutOff = new WeakSet<Node>();
  private wasOutageReported = false;
  private isRefused = false;
  private wasPrimary = false;
  /** The commands that tell a role, and have not been refused. `HELLO` needs no permission, but a service may lack it. */
  private readonly roleQuestions = new Set(['HELLO', 'ROLE']);

  constructor(private readonly topology: Topology) {}

  /** Whether it found the cluster down both before and after another node found it up. */
  isCutOff(node: Node): boolean {
    return this.cutOff.has(node);
  }

  /** After each map of a cluster, with its source if that is to be asked. */
  askState(node: Node | undefined): void {
    this.sawOutage = false;
    if (!node?.open || this.isRefused || !this.topology.membership.isVerifiable) return;
    node.sendDirect('CLUSTER', 'INFO').then(
      (info) => {
        this.sawOutage = String(info).includes('cluster_state:fail');
        if (this.sawOutage && !this.wasOutageReported) this.topology.refresh();
        this.wasOutageReported = this.sawOutage;
        this.compare(node, this.sawOutage);
      },
      (error: SlotwiseError) => {
        this.isRefused = isWithheld(error);
      },
    );
  }

  private compare(node: Node, findsItDown: boolean): void {
    const { doubters, cutOff } = this;
    if (findsItDown) {
      if (doubters.get(node)) cutOff.add(node);
      doubters.set(node, false);
      return;
    }
    cutOff.delete(node);
    for (const doubter of doubters.keys()) {
      if (doubter === node || !doubter.open) doubters.delete(doubter);
      else doubters.set(doubter, true);
    }
  }

  /** The name of a standalone server that has been demoted passes to its successor. */
  askRole(node: Node): void {
    const [question] = this.roleQuestions;
    if (question === undefined) return;
    node.sendDirect(question).then(
      (reply) => {
        const role = question === 'ROLE' ? (reply as unknown[] | null)?.[0] : fieldsOf(reply).get('role');
        if ((role === 'replica' || role === 'slave') && this.wasPrimary) node.endpoint.reconnect();
        this.wasPrimary ||= role === 'master';
      },
      (error: SlotwiseError) => {
        if (!isWithheld(error) || !this.roleQuestions.delete(question)) return;
        this.askRole(node);
      },
    );
  }
}
