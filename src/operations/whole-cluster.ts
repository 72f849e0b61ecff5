import { isIP } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Address, formatAddress } from '../base/address';
import { now } from '../base/deadlines';
import type { SlotwiseError } from '../base/errors';
import { type CommandFacts, lookup, resolve } from '../commands';
import { type Field, Frame, toFields } from '../protocol/encode';
import type { Reply } from '../protocol/replies';
import { parseRoster } from '../topology/roster';
import { unsupported } from './command';
import { isLedger } from './ledger';
import { merge } from './merge';
import { askNode } from './node-call';
import { type Scope, withOptions } from './scope';

type Audience = 'primaries' | 'all';

/** How long answers may take before the cluster is asked again who its nodes are. */
const RECHECK_MS = 250;
/** The ways in which a server declines to list its nodes: an ACL, or no cluster mode. */
const NO_ROSTER = new Set(['NOPERM', 'ERR']);

function nodesInMap({ router }: Scope, audience: Audience): Address[] {
  return [...router.topology.shards.values()]
    .flatMap(({ primary, replicas }) => (audience === 'all' ? [primary, ...replicas] : [primary]))
    .map(({ address }) => address);
}

/** The cluster's nodes at this moment. The slot map may be old, and nothing redirects a command without keys. */
export async function currentNodes(scope: Scope, audience: Audience, command: string): Promise<Address[]> {
  const { topology } = scope.router;
  const facts = { ...resolve(lookup('CLUSTER') as CommandFacts, ['NODES']), name: command };
  const text = await askNode(scope, undefined, facts, new Frame('CLUSTER', ['NODES'])).catch(
    (error: SlotwiseError) => {
      if (!NO_ROSTER.has(error.code) || !topology.loaded) throw error;
    },
  );
  const known = new Map([...topology.ids].map(([node, id]) => [id, node.address]));
  const byName = [...known.values()].some(({ host }) => !isIP(host));
  const roster = parseRoster(String(text ?? ''), byName).filter(
    ({ isPrimary }) => isPrimary || audience === 'all',
  );
  if (roster.length === 0) return nodesInMap(scope, audience);
  return roster.map(({ id, address }) => known.get(id) ?? address);
}

/** Prepares a command that asks every shard, or every node, and merges their answers. Throws if it has no such answer. */
export function wholeClusterCall(scope: Scope, facts: CommandFacts, args: unknown[]): () => Promise<unknown> {
  const { spread } = facts;
  if (spread === undefined || spread.to === 'one') throw unsupported(facts.name, spread?.advice ?? '');
  const frame = new Frame(facts.word, toFields(facts.name, args));
  return async () => {
    const reply = merge(facts.name, spread.merge, await askAll(scope, spread.to, facts, frame));
    return facts.name === 'KEYS' ? (reply as Field[]).filter((key) => !isLedger(key)) : reply;
  };
}

/**
 * The nodes in the map are asked at once, so that the command keeps its place among the caller's others.
 * The roster then says whose answers count, and who else must be asked, through a failover too.
 */
async function askAll(
  scope: Scope,
  audience: Audience,
  facts: CommandFacts,
  frame: Frame,
): Promise<PromiseSettledResult<Reply>[]> {
  const { settings } = scope;
  const deadline = now() + settings.timeoutMs;
  const finished = new AbortController();
  const abort = (): void => finished.abort(settings.signal?.reason);
  const remaining = (): Scope =>
    withOptions(scope, { timeoutMs: Math.max(1, deadline - now()), signal: finished.signal });
  const asked = new Map<string, Promise<Reply>>();
  const ask = (node: Address): Promise<Reply> => {
    const answer = asked.get(formatAddress(node)) ?? askNode(remaining(), node, facts, frame);
    answer.catch(() => {});
    asked.set(formatAddress(node), answer);
    return answer;
  };
  if (settings.signal?.aborted) abort();
  settings.signal?.addEventListener('abort', abort);
  try {
    let nodes = nodesInMap(scope, audience);
    nodes.forEach(ask);
    for (;;) {
      nodes = await currentNodes(remaining(), audience, facts.name).catch((error: SlotwiseError) => {
        throw asked.size > 0 && !facts.repeatable ? Object.assign(error, { outcome: 'unknown' }) : error;
      });
      const all = Promise.allSettled(nodes.map(ask));
      const isLastRound = deadline - now() < 2 * RECHECK_MS;
      const answers = await (isLastRound
        ? all
        : Promise.race([all, sleep(RECHECK_MS, undefined, { ref: false })]));
      if (answers) return answers;
    }
  } finally {
    settings.signal?.removeEventListener('abort', abort);
    abort();
  }
}
