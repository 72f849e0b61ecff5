import type { Need } from '../nodes/leases';
import { Loan } from '../nodes/loan';
import type { Node } from '../nodes/node';
import type { Request } from './request';

/**
 * Connections that one caller has to itself, one for each node that its requests reach. They are routed
 * and redirected like any others. It serves what belongs to a connection: `WATCH`, and `WAIT`.
 */
export class Session {
  /** Those that have carried a write. */
  readonly written = new Set<Loan>();
  /** Where the latest request ended, and whether an `ASK` had sent it there. */
  latest: { loan: Loan; asking: boolean } | undefined = undefined;
  private readonly taken: Loan[] = [];
  private readonly loans = new Map<Node, Loan>();

  constructor(private readonly need: Need) {}

  awaitsLease(node: Node): boolean {
    return this.loans.has(node) && this.loans.get(node)?.lease === undefined;
  }

  send(request: Request, node: Node): void {
    // A write that is replayed, or repeated to no effect, leaves nothing for WAIT to count on the new connection.
    if (request.detour?.inDoubt) for (const loan of this.taken) if (loan.failed) this.written.add(loan);
    let loan = this.loans.get(node);
    if (loan === undefined || loan.failed) {
      loan?.end(false);
      // A request that keeps its slot's order holds up the whole slot while it waits.
      loan = new Loan(node, request.ordered ? 'urgent' : this.need);
      this.loans.set(node, loan);
      this.taken.push(loan);
    }
    loan.send(request);
  }

  onSettled({ node, written, facts, asking }: Request): void {
    const loan = node && this.loans.get(node);
    if (loan === undefined || !written) return;
    this.latest = { loan, asking };
    if (!facts.repeatable) this.written.add(loan);
  }

  /** Gives back every connection but `kept`. */
  release(kept?: Loan): void {
    for (const loan of this.loans.values()) if (loan !== kept) loan.end(true);
  }
}
