import type { SlotwiseError } from '../base/errors';
import { SilenceTimer } from '../base/stalls';
import { now, sleep } from '../base/timers';
import { isOccupied } from '../connection/handshake';
import type { Node } from '../nodes/node';
import type { ServedRange } from './cluster-slots';
import { PATIENCE_MS } from './refresher';
import type { Topology } from './topology';

/** How long nodes must stay out of reach to count as gone, so that a restart or a cut connection is waited out. */
const ABSENCE_MS = 1000;
/** How long other nodes have to contradict one of the cluster's own. */
const OBJECTION_MS = 1000;
const MOST_VOTERS = 7;

/** A map's word that a primary has been replaced within its shard. */
interface Failover {
  readonly primary: Node;
  readonly id: string;
  readonly slot: number;
  readonly successor: string;
  /** Whether it would undo the last one in that shard. */
  readonly isReversal: boolean;
}

/** Decides, by asking other nodes, about a map that may be another cluster's, or that of a node which is cut off. */
export class Arbiter {
  /** By shard id, the id of the primary that the shard had before its present one. */
  private readonly predecessors = new WeakMap<object, string>();

  constructor(
    private readonly topology: Topology,
    private readonly fetch: (node: Node) => Promise<ServedRange[]>,
  ) {}

  /** Takes note of a map that is about to be applied. */
  onAdopted(source: Node, ranges: readonly ServedRange[]): void {
    const { predecessors } = this;
    // A former primary that agrees with the present map has caught up, and is not cut off.
    if (source.shardId && predecessors.get(source.shardId) === this.topology.ids.get(source))
      predecessors.delete(source.shardId);
    for (const { primary, id } of this.failoversIn(ranges))
      if (primary.shardId) predecessors.set(primary.shardId, id);
  }

  /** For a member's map that has too little in common with ours: that one, or a liker one from another member. */
  async chooseAmongMembers(source: Node, ranges: ServedRange[]): Promise<ServedRange[]> {
    const others = this.othersThan(source).filter(({ failure }) => !failure);
    const { maps } = await this.collectMaps(others, this.topology.patienceWith(others, OBJECTION_MS));
    return this.likest([ranges, ...maps]) as ServedRange[];
  }

  /** For an outsider's map: that one if every member is gone, or else a member's, if any has one to give. */
  async chooseAgainstOutsider(source: Node, ranges: ServedRange[]): Promise<ServedRange[] | undefined> {
    const { connectTimeoutMs } = this.topology.context.connection;
    const collected = await persistently(async () => {
      const collected = await this.collectMaps(this.othersThan(source), connectTimeoutMs);
      return collected.maps.length > 0 || collected.isAnyOccupied ? collected : undefined;
    });
    return collected ? this.likest(collected.maps) : ranges;
  }

  /** The failover in a map that needs more than its source's word. A node that is cut off still names itself. */
  doubtIn(source: Node, ranges: readonly ServedRange[]): Failover | undefined {
    const failovers = this.failoversIn(ranges).filter(({ primary }) => primary !== source);
    return (
      failovers.find(({ isReversal }) => isReversal) ?? failovers.find(({ primary }) => !primary.failure)
    );
  }

  /** Puts a failover to the primaries. It stands if none of them answers. */
  async confirm(source: Node, failover: Failover): Promise<boolean> {
    const vote = (): Promise<boolean | undefined> => this.vote(source, failover);
    return (await (failover.isReversal ? persistently(vote) : vote())) ?? true;
  }

  private async vote(source: Node, failover: Failover): Promise<boolean | undefined> {
    const { primary, slot, successor, isReversal } = failover;
    const { shards, context } = this.topology;
    const others = this.othersThan(source).filter((node) => node !== primary && shards.has(node));
    const voters = [primary, ...others].slice(0, MOST_VOTERS);
    // The source has a vote too, and the half settles a tie against going back.
    let lead = isReversal ? 0.5 : 1.5;
    let outstanding = voters.length;
    let hasVotes = false;
    await survey(
      voters.map(this.fetch),
      isReversal ? context.connection.connectTimeoutMs : this.topology.patienceWith(voters, OBJECTION_MS),
      (answer) => {
        if (Array.isArray(answer)) lead += rangeOf(slot, answer)?.primary.id === successor ? 1 : -1;
        hasVotes ||= Array.isArray(answer);
        return Math.abs(lead) > --outstanding;
      },
    );
    return hasVotes ? lead > 0 : undefined;
  }

  /** Those that are connected come first. */
  private othersThan(source: Node): Node[] {
    const others = [...this.topology.ids.keys()].filter((node) => node !== source);
    return others.sort((a, b) => Number(!a.open) - Number(!b.open));
  }

  private likest(maps: ServedRange[][]): ServedRange[] | undefined {
    const { membership } = this.topology;
    return maps.sort((a, b) => membership.likeness(b) - membership.likeness(a))[0];
  }

  /** Collects maps until one is plainly ours. The first node usually gives it, and the rest are then not dialled. */
  private async collectMaps(
    nodes: Node[],
    limitMs: number,
  ): Promise<{ maps: ServedRange[][]; isAnyOccupied: boolean }> {
    const collected = { maps: [] as ServedRange[][], isAnyOccupied: false };
    const onAnswer = (answer: ServedRange[] | SlotwiseError): boolean => {
      if (Array.isArray(answer)) collected.maps.push(answer);
      else collected.isAnyOccupied ||= isOccupied(answer);
      return Array.isArray(answer) && this.topology.membership.recognises(answer);
    };
    const patienceMs = this.topology.patienceWith(nodes.slice(0, 1), PATIENCE_MS);
    const first = nodes.slice(0, 1).map(this.fetch);
    if (!(await survey(first, patienceMs, onAnswer)))
      await survey([...first, ...nodes.slice(1).map(this.fetch)], limitMs, onAnswer);
    return collected;
  }

  private failoversIn(ranges: readonly ServedRange[]): Failover[] {
    const { shards, membership } = this.topology;
    return [...shards.values()].flatMap(({ primary, slots }) => {
      const slot = slots[0]?.[0] as number;
      const range = rangeOf(slot, ranges);
      const present = membership.idsAt(primary);
      if (range === undefined || present?.size !== 1 || present.has(range.primary.id)) return [];
      const [id = ''] = present;
      const successor = range.primary.id;
      const isReversal =
        primary.shardId !== undefined && this.predecessors.get(primary.shardId) === successor;
      const isInShard = membership.primaryOf(successor) === id || range.replicas.some((one) => one.id === id);
      return isReversal || isInShard ? [{ primary, id, slot, successor, isReversal }] : [];
    });
  }
}

/** Passes on each node's map, or why it has none, until `onAnswer` has heard enough. Returns whether it has. */
function survey(
  answers: Promise<ServedRange[]>[],
  limitMs: number,
  onAnswer: (answer: ServedRange[] | SlotwiseError) => boolean,
): Promise<boolean> {
  let timer: SilenceTimer | undefined;
  return new Promise<boolean>((resolve) => {
    timer = new SilenceTimer(limitMs, () => resolve(false));
    const hear = (answer: ServedRange[] | SlotwiseError): void => {
      if (onAnswer(answer)) resolve(true);
    };
    Promise.all(answers.map((answer) => answer.then(hear, hear))).then(() => resolve(false));
  }).finally(() => timer?.cancel());
}

/** Gives nothing only if the attempt has given nothing twice, or has taken long over it. */
async function persistently<T>(attempt: () => Promise<T | undefined>): Promise<T | undefined> {
  const absentAt = now() + ABSENCE_MS;
  const result = await attempt();
  if (result !== undefined || now() >= absentAt) return result;
  await sleep(absentAt - now());
  return attempt();
}

/** The ranges are in order. */
function rangeOf(slot: number, ranges: readonly ServedRange[]): ServedRange | undefined {
  for (let low = 0, high = ranges.length - 1; low <= high; ) {
    const middle = (low + high) >> 1;
    const range = ranges[middle] as ServedRange;
    if (slot < range.first) high = middle - 1;
    else if (slot > range.last) low = middle + 1;
    else return range;
  }
  return undefined;
}
