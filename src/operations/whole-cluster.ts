import { type Address, formatAddress } from '../base/address';
import type { SlotwiseError } from '../base/errors';
import type { CommandFacts } from '../commands';
import { type Field, Frame, toFields } from '../protocol/encode';
import type { Reply } from '../protocol/replies';
import { unsupported } from './command';
import { isLedger } from './ledger';
import { merge } from './merge';
import { askNode } from './node-call';
import { addressOf, Errand, isPresent, readNodeList } from './roster';
import type { Scope } from './scope';

type Audience = 'primaries' | 'all';

/** Prepares a command that asks every shard, or every node, and merges their answers. Throws if it has no such answer. */
export function wholeClusterCall(scope: Scope, facts: CommandFacts, args: unknown[]): () => Promise<unknown> {
  const { spread, name } = facts;
  if (spread === undefined || spread.to === 'one') throw unsupported(name, spread?.advice ?? '');
  const fields = toFields(name, args);
  const { code } = scope.state;
  code.onCommand(name, fields);
  return async () => {
    const reply = merge(
      name,
      spread.merge,
      await askAll(scope, spread.to, facts, new Frame(facts.word, fields)),
    );
    code.onReply(name, fields, reply);
    return name === 'KEYS' ? (reply as Field[]).filter((key) => !isLedger(key)) : reply;
  };
}

function nodesInMap({ router }: Scope, audience: Audience): Address[] {
  return [...router.topology.shards.values()]
    .flatMap(({ primary, replicas }) => (audience === 'all' ? [primary, ...replicas] : [primary]))
    .map(({ address }) => address);
}

/** The cluster's nodes at this moment. The slot map may be old, and nothing redirects a command without keys. */
async function currentNodes(scope: Scope, audience: Audience, command: string): Promise<Address[]> {
  const list = await readNodeList(scope, command).catch((error: SlotwiseError) => {
    if (error.code !== 'NOPERM' || !scope.router.topology.loaded) throw error;
  });
  const entries = list?.entries.filter(
    (entry) => isPresent(entry) && (audience === 'all' || entry.flags.includes('master')),
  );
  return entries?.length ? entries.map((entry) => addressOf(scope, entry)) : nodesInMap(scope, audience);
}

/**
 * The nodes in the map are asked at once, so that the command keeps its place among the caller's others.
 * The cluster's list then says whose answers count, and who else must be asked, through a failover too.
 */
async function askAll(
  scope: Scope,
  audience: Audience,
  facts: CommandFacts,
  frame: Frame,
): Promise<PromiseSettledResult<Reply>[]> {
  const errand = new Errand(scope);
  const asked = new Map<string, Promise<Reply>>();
  const ask = (node: Address): Promise<Reply> => {
    const answer = asked.get(formatAddress(node)) ?? askNode(errand.scope, node, facts, frame);
    answer.catch(() => {});
    asked.set(formatAddress(node), answer);
    return answer;
  };
  try {
    nodesInMap(scope, audience).forEach(ask);
    for (;;) {
      const nodes = await currentNodes(errand.scope, audience, facts.name).catch((error: SlotwiseError) => {
        throw asked.size > 0 && !facts.repeatable ? Object.assign(error, { outcome: 'unknown' }) : error;
      });
      const answers = await errand.soon(Promise.allSettled(nodes.map(ask)));
      if (answers) return answers;
    }
  } finally {
    errand.end();
  }
}
