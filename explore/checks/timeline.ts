// What the cluster and the machine did to each call. Every excuse that a check accepts comes from here.
import type { Call, ClientEvent, Execution, History, Span, Trouble, TroubleKind } from '../history';
import { FIRST_TOKEN, keysOf, logsOf, TAGS, tagOf } from '../keys';
import { type Allowance, allowanceFor } from './allowance';
import { anyTouches, around, clip, lengthOf, overlaps, touching, widen } from './spans';

/** These end connections, or justify a client in ending them. A slow or busy node does not. */
const BREAKING: TroubleKind[] = ['killed', 'frozen', 'unreachable', 'cut', 'silenced', 'replaced', 'starved'];
/** After these, acknowledged writes may be gone, and two nodes may answer for one slot. */
export const LOSING: TroubleKind[] = ['killed', 'frozen', 'isolated', 'replaced'];
/** How far behind the observer may be. */
const LAG_MS = 400;
/** How long a client that has not been redirected yet may go on using a slot's former shard. */
const STALE_MAP_MS = 1500;

export const keysWaitedFor = ({ key, keys }: Call): string[] => keys ?? (key === undefined ? [] : [key]);

export const ofKind = (troubles: Trouble[], ...kinds: TroubleKind[]): Trouble[] =>
  troubles.filter(({ kind }) => kinds.includes(kind));

type EventOf<Type extends ClientEvent['type']> = ClientEvent & { type: Type };

export class Timeline {
  readonly allowance: Allowance;
  readonly troubles: Trouble[];
  private readonly executions = new Map<string, Execution[]>();
  private readonly answers = new Map<string, unknown>();

  constructor(readonly history: History) {
    this.allowance = allowanceFor(history.plan);
    this.troubles = [...history.troubles, ...replacements(history)];
    for (const execution of history.executions)
      this.executions.set(execution.token, [...this.runsOf(execution.token), execution]);
  }

  runsOf(token: string): Execution[] {
    return this.executions.get(token) ?? [];
  }

  spanOf({ start, end }: Call): Span {
    return { from: start, until: end ?? this.history.end };
  }

  eventsOf<Type extends ClientEvent['type']>(type: Type, client?: string): EventOf<Type>[] {
    return this.remember(`${type} of ${client}`, () =>
      this.history.events.filter(
        (event): event is EventOf<Type> => event.type === type && (client ?? event.client) === event.client,
      ),
    );
  }

  /** Whether two calls went through one `Cluster`, with no close between them. */
  isSameClient(first: Call, second: Call): boolean {
    const isBetween = ({ client, work, number }: Call): boolean =>
      work === 'close' && client === first.client && number > first.number && number < second.number;
    return first.client === second.client && !this.history.calls.some(isBetween);
  }

  stallsOf(client: string): Span[] {
    return this.eventsOf('stall', client).map(({ from, at }) => ({ from, until: at }));
  }

  /** The span, with the stalls that border on it: a client learns only afterwards of what happened in those. */
  withStalls(client: string, span: Span): Span {
    const spans = [span, ...touching(this.stallsOf(client), widen(span, this.allowance.lateMs))];
    return {
      from: Math.min(...spans.map(({ from }) => from)),
      until: Math.max(...spans.map(({ until }) => until)),
    };
  }

  /** What befell the tag's slot, and each node while it was the slot's primary. */
  troublesOf(tag: string): Trouble[] {
    return this.remember(`troubles of ${tag}`, () => this.findTroublesOf(tag));
  }

  troublesOn(node: string): Trouble[] {
    return this.remember(`troubles on ${node}`, () =>
      this.troubles.filter(({ nodes, tag, kind }) => kind === 'starved' || (!tag && nodes.includes(node))),
    );
  }

  /** What may keep a call waiting, its own process's stalls aside. */
  obstaclesTo(call: Call): Trouble[] {
    const { needs = [], source, exactlyOnce } = call;
    const everywhere = needs.includes('every primary') || needs.includes('any primary');
    const ofPrimaries = everywhere ? TAGS.flatMap((tag) => this.troublesOf(tag)) : [];
    const needsWholeSlot =
      needs.includes('whole slot') || (exactlyOnce && call.work.startsWith('transaction'));
    const ofKeys = keysWaitedFor(call).flatMap((key) => [
      ...this.troublesOf(tagOf(key)).filter(({ kind }) => kind !== 'migrating' || needsWholeSlot),
      ...this.troublesOfOtherEnd(key, needsWholeSlot),
      ...(source === 'replica' ? ofKind(this.troublesOfShard(tagOf(key)), 'slow', 'congested') : []),
    ]);
    // Another primary can stand in for one that says that it is busy or down.
    const isAvoidable = ({ kind }: Trouble): boolean => kind === 'refusing' && needs.includes('any primary');
    return [...ofKeys, ...ofPrimaries.filter((it) => it.kind !== 'migrating' && !isAvoidable(it))].filter(
      ({ kind }) => kind !== 'handover',
    );
  }

  /** The times at which a client may find that a connection to the node is lost. */
  breaksOf(node: string): Span[] {
    // A connection that went silent is found out only when it is next used.
    const isBrief = (it: Trouble): boolean => it.kind === 'starved' && lengthOf(it) < LAG_MS;
    return ofKind(this.troublesOn(node), ...BREAKING)
      .filter((trouble) => !isBrief(trouble))
      .map((trouble) =>
        widen(trouble, LAG_MS, trouble.kind === 'silenced' ? Infinity : this.allowance.recoveryMs),
      );
  }

  breaksFor(call: Call): Span[] {
    return this.nodesFor(call).flatMap((node) => this.breaksOf(node));
  }

  /** The nodes that a call may have been sent to. */
  nodesFor(call: Call): string[] {
    const recently = widen(
      this.withStalls(call.client, this.spanOf(call)),
      STALE_MAP_MS + this.allowance.recoveryMs,
      LAG_MS,
    );
    const isEverywhere = call.needs?.some((need) => need.endsWith('primary'));
    const tags = isEverywhere ? TAGS : keysWaitedFor(call).map(tagOf);
    const ofTags = <Item extends Span & { tag?: string }>(items: Item[]): Item[] =>
      touching(items, recently).filter(({ tag = '' }) => tags.includes(tag));
    const primaries = ofTags(this.history.tenures).map(({ node }) => node);
    return [
      ...(call.source === 'replica' ? primaries.flatMap((node) => this.shardOf(node)) : primaries),
      ...ofTags(this.troubles).flatMap(({ nodes }) => nodes),
    ];
  }

  /** The times at which the tag's data may have gone back, or been served by a deposed primary. */
  doubtsAbout(tag: string): Span[] {
    const { recoveryMs } = this.allowance;
    const losing = ofKind(this.troublesOfShard(tag), ...LOSING);
    return [
      ...ofKind(this.troublesOf(tag), ...LOSING).map((trouble) => widen(trouble, LAG_MS, recoveryMs)),
      ...losing.map(({ until }) => around(until, LAG_MS, recoveryMs)),
    ];
  }

  /**
   * From when the servers themselves may have lost or split the tag's keys: a shard changed its primary, or lost
   * one, in the midst of a migration; or an empty replica was promoted.
   */
  damagedFrom(tag: string): number {
    return this.remember(`damage to ${tag}`, () => this.findDamage(tag));
  }

  isDamaged(call: Call): boolean {
    return keysWaitedFor(call).some((key) => this.damagedFrom(tagOf(key)) <= this.spanOf(call).until);
  }

  /** A long run asks the same questions for each of its calls. */
  private remember<Answer>(question: string, find: () => Answer): Answer {
    if (!this.answers.has(question)) this.answers.set(question, find());
    return this.answers.get(question) as Answer;
  }

  private findDamage(tag: string): number {
    const { stored } = this.history;
    const upsets = ofKind(this.troubles, ...LOSING, 'failover');
    const starts = this.migrationsOf(tag).flatMap((migration) =>
      touching(upsets, widen(migration, 0, STALE_MAP_MS))
        .filter(({ nodes }) => nodes.some((node) => migration.nodes.includes(node)))
        .map(({ from }) => Math.max(from, migration.from)),
    );
    if (logsOf(keysOf(tag)).some((log) => stored[log] && stored[log][0] !== FIRST_TOKEN))
      starts.push(...ofKind(this.troublesOfShard(tag), 'killed').map(({ from }) => from));
    return Math.min(...starts);
  }

  private shardOf(node: string): string[] {
    return this.history.shards.find((shard) => shard.includes(node)) ?? [node];
  }

  private migrationsOf(tag: string): Trouble[] {
    return ofKind(this.troubles, 'migrating', 'handover').filter((trouble) => trouble.tag === tag);
  }

  private troublesOfShard(tag: string): Trouble[] {
    const tenures = this.history.tenures.filter((tenure) => tenure.tag === tag);
    return [...new Set(tenures.flatMap(({ node }) => this.shardOf(node)))].flatMap((node) =>
      this.troublesOn(node),
    );
  }

  /** A key that may be on either side of a migration needs both. A write on the wire waits out what it met there. */
  private troublesOfOtherEnd(key: string, needsWholeSlot: boolean | undefined): Trouble[] {
    return this.migrationsOf(tagOf(key))
      .filter(({ stayed }) => needsWholeSlot || !stayed?.includes(key))
      .flatMap((migration) =>
        touching(
          migration.nodes.flatMap((node) => this.troublesOn(node)),
          widen(migration, 0, STALE_MAP_MS),
        ),
      );
  }

  private findTroublesOf(tag: string): Trouble[] {
    const ofPrimaries = this.history.tenures
      .filter((tenure) => tenure.tag === tag)
      .flatMap((tenure) => {
        const span = widen(tenure, LAG_MS, 0);
        return touching(this.troublesOn(tenure.node), span).map((trouble) => clip(trouble, span));
      });
    return [...ofPrimaries, ...this.troubles.filter((trouble) => trouble.tag === tag)];
  }
}

/** A primary whose replica took over unasked, as a loaded machine can bring about with no fault at all. */
function replacements({ tenures, troubles, shards }: History): Trouble[] {
  return tenures.flatMap(({ tag, node, until }) => {
    const heir = tenures.find((next) => next.tag === tag && next.from >= until)?.node ?? '';
    // An heir that is slow to answer tells the observer late.
    const silences = touching(ofKind(troubles, 'slow'), around(until, LAG_MS, 0)).filter(({ nodes }) =>
      nodes.includes(heir),
    );
    const moment = { from: Math.min(until - LAG_MS, ...silences.map(({ from }) => from)), until };
    const own = troubles.filter(({ nodes }) => nodes.includes(node));
    const isPlanned =
      anyTouches(ofKind(own, 'failover'), moment) &&
      !ofKind(own, ...LOSING).some((trouble) => overlaps(trouble, moment));
    const isInShard = shards.some((shard) => shard.includes(node) && shard.includes(heir));
    return isInShard && !isPlanned ? [{ kind: 'replaced' as const, nodes: [node], ...moment }] : [];
  });
}
