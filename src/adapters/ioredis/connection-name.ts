import type { Core } from '../../client/core';
import type { Node } from '../../nodes/node';
import type { Field } from '../../protocol/encode';
import type { Topology } from '../../topology/topology';

/**
 * Gives a name to exactly one connection on each primary. BullMQ counts its workers by the names in one node's
 * `CLIENT LIST`, and the core's own `name` is on leased connections too, which would count a worker twice.
 */
export class ConnectionName {
  private readonly topology: Topology;

  constructor(
    { context, events }: Core,
    private name: Field | undefined,
  ) {
    this.topology = context.router.topology;
    const renew = (nodes: Node[]): void => {
      if (this.name)
        for (const node of nodes) node.sendDirect('CLIENT', 'SETNAME', this.name).catch(() => {});
    };
    events.observe('topology', () => renew(this.primaries()));
    events.observe('nodeUp', ({ node }) => renew(this.primaries().filter(({ label }) => label === node)));
  }

  /** One answer is enough: a node that is down is told when it is back. */
  async set(name: Field): Promise<'OK'> {
    const answers = this.primaries().map((node) => node.sendDirect('CLIENT', 'SETNAME', name));
    await Promise.any(answers).catch(({ errors }: AggregateError) => Promise.reject(errors[0]));
    this.name = name;
    return 'OK';
  }

  private primaries(): Node[] {
    return [...this.topology.shards.keys()];
  }
}
