import { Lease } from '../nodes/lease';
import type { Node } from '../nodes/node';
import type { Priority } from '../nodes/pool';
import type { Request } from './request';
import type { Route } from './route';

/**
 * Connections that one caller has to itself, one for each node that its requests reach. They are routed
 * and redirected like any others. It serves what belongs to a connection: `WATCH`, and `WAIT`.
 */
export class Session {
  /** Those that have carried a write. */
  readonly written = new Set<Lease>();
  /** Where the latest request ended, and whether an `ASK` had sent it there. */
  latest: { lease: Lease; asking: boolean } | undefined = undefined;
  private readonly taken: Lease[] = [];
  private readonly leases = new Map<Node, Lease>();

  /** `onPoolFull` is called if one of its requests has to wait for a lease. */
  constructor(
    readonly priority: Priority,
    readonly onPoolFull?: () => void,
  ) {}

  /** The route of its requests: either in their slots' order, or else free to wait for a lease. */
  route(keepsOrder: boolean): Route {
    return { kind: 'session', keepsOrder, address: undefined, session: this };
  }

  hasLease(node: Node): boolean {
    return this.leases.get(node)?.failed === false;
  }

  send(request: Request, node: Node): void {
    let lease = this.leases.get(node);
    if (lease === undefined || lease.failed) {
      lease?.end(false);
      lease = new Lease(node, request.ordered ? 'overflow' : this.priority);
      this.leases.set(node, lease);
      this.taken.push(lease);
    }
    lease.send(request);
  }

  onSettled({ node, written, spec, asking, retry, settings }: Request): void {
    const lease = node && this.leases.get(node);
    if (lease === undefined || !written) return;
    this.latest = { lease, asking };
    if (spec.retryable) return;
    this.written.add(lease);
    // A write that is read from its receipt, or repeated to no effect, leaves nothing for WAIT to count on a new connection.
    if (retry?.inDoubt || (retry && settings.exactlyOnce))
      for (const taken of this.taken) if (taken.failed) this.written.add(taken);
  }

  /** The request that took this node's lease is to wait again. Kept meanwhile, the lease could be the room that it waits for. */
  giveBack(node: Node): void {
    this.leases.get(node)?.end(true);
    this.leases.delete(node);
  }

  /** Gives back every connection but `kept`. */
  release(kept?: Lease): void {
    for (const lease of this.leases.values()) if (lease !== kept) lease.end(true);
  }
}
