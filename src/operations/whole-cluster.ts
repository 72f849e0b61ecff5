import { type Address, formatAddress } from '../base/address';
import type { SlotwiseError } from '../base/errors';
import type { CommandFacts } from '../commands';
import { type Field, Frame, toFields } from '../protocol/encode';
import type { Reply } from '../protocol/replies';
import { keyIdentity, withoutPrefix } from '../protocol/slot';
import { unsupported } from './command';
import { isLedger } from './ledger';
import { merge } from './merge';
import { askNode } from './node-call';
import { prefixedPattern } from './prefix';
import { addressOf, Errand, isPresent, readNodeList } from './roster';
import { scanKeys } from './scan-keys';
import { visibleKeys } from './scan-pass';
import type { Scope } from './scope';

type Audience = 'primaries' | 'all';

/** Prepares a command that asks every shard, or every node, and merges their answers. Throws if it has no such answer. */
export function wholeClusterCall(scope: Scope, facts: CommandFacts, args: unknown[]): () => Promise<unknown> {
  const { spread, name } = facts;
  if (spread === undefined || spread.to === 'one') throw unsupported(name, spread?.advice ?? '');
  const fields = toFields(name, args);
  const { code } = scope.state;
  const { keyPrefix } = scope.settings;
  if (name === 'KEYS' && fields[0] !== undefined) fields[0] = prefixedPattern(keyPrefix, fields[0]);
  code.onCommand(name, fields);
  return async () => {
    const reply = merge(
      name,
      spread.merge,
      await askAll(scope, spread.to, facts, new Frame(facts.word, fields)),
    );
    code.onReply(name, fields, reply);
    if (name === 'RANDOMKEY' && reply !== null) return ownKey(scope, reply as Field);
    return name === 'KEYS' ? visibleKeys(keyPrefix, reply as Field[]) : reply;
  };
}

/** A random key that is not the caller's, being a ledger or outside its prefix, gives way to one from a scan. */
async function ownKey(scope: Scope, key: Field): Promise<Field | null> {
  const { keyPrefix } = scope.settings;
  if (!isLedger(key) && keyIdentity(key).startsWith(keyIdentity(keyPrefix)))
    return withoutPrefix(keyPrefix, key);
  for await (const page of scanKeys(scope, {})) {
    if (page.length > 0) return page[Math.floor(Math.random() * page.length)] as Field;
  }
  return null;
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
  if (!entries?.length) return nodesInMap(scope, audience);
  const nodes = entries.map(async (entry) => {
    const address = addressOf(scope, entry);
    // Just after a failover, others list the old primary as one with no slots, though it has all its data.
    const isDoubtful = audience === 'primaries' && entry.ranges.length === 0;
    return isDoubtful && (await readNodeList(scope, command, address))?.self.primaryId ? [] : [address];
  });
  return (await Promise.all(nodes)).flat();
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
      const nodes = await errand
        .soon(currentNodes(errand.scope, audience, facts.name))
        .catch((error: SlotwiseError) => {
          throw asked.size > 0 && !facts.repeatable ? Object.assign(error, { outcome: 'unknown' }) : error;
        });
      const answers = nodes && (await errand.soon(Promise.allSettled(nodes.map(ask))));
      if (answers) return answers;
    }
  } finally {
    errand.end();
  }
}
