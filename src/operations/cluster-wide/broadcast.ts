import { type Address, formatAddress } from '../../base/address';
import type { SlotwiseError } from '../../base/errors';
import type { CommandSpec } from '../../commands';
import { type Field, Frame, toFields } from '../../protocol/encode';
import type { Reply } from '../../protocol/reader';
import { keyIdentity, withoutPrefix } from '../../protocol/slot';
import { unsupported } from '../command';
import { type CallContext, withDeadline } from '../context';
import { isLedger } from '../exactly-once/ledger';
import { sendToNode } from '../node-call';
import { prefixedPattern } from '../prefix';
import {
  type Audience,
  addressOf,
  checkReach,
  fetchNodeList,
  isPresent,
  nodesInMap,
  unlessSlow,
} from './members';
import { merge } from './merge';
import { visibleKeys } from './node-scan';
import { scanKeys } from './scan-keys';

/** Prepares a command that asks every shard, or every node, and merges their answers. Throws if it has no such answer. */
export function wholeClusterCall(
  context: CallContext,
  spec: CommandSpec,
  args: unknown[],
): () => Promise<unknown> {
  const { fanOut, name } = spec;
  if (fanOut === undefined || fanOut.to === 'one') throw unsupported(name, fanOut?.advice ?? '');
  const fields = toFields(name, args);
  const { scripts } = context.state;
  const { keyPrefix } = context.settings;
  if (name === 'KEYS' && fields[0] !== undefined) fields[0] = prefixedPattern(keyPrefix, fields[0]);
  scripts.onCommand(name, fields);
  return async () => {
    const reply = merge(
      name,
      fanOut.merge,
      await sendToAll(context, fanOut.to, spec, new Frame(spec.word, fields)),
    );
    scripts.onReply(name, fields, reply);
    if (name === 'RANDOMKEY' && reply !== null) return ownKey(context, reply as Field);
    return name === 'KEYS' ? visibleKeys(keyPrefix, reply as Field[]) : reply;
  };
}

/** A random key that is not the caller's, being a ledger or outside its prefix, gives way to one from a scan. */
async function ownKey(context: CallContext, key: Field): Promise<Field | null> {
  const { keyPrefix } = context.settings;
  if (!isLedger(key) && keyIdentity(key).startsWith(keyIdentity(keyPrefix)))
    return withoutPrefix(keyPrefix, key);
  for await (const page of scanKeys(context, {})) {
    if (page.length > 0) return page[Math.floor(Math.random() * page.length)] as Field;
  }
  return null;
}

/** The cluster's nodes at this moment. The slot map may be old, and nothing redirects a command without keys. */
async function currentNodes(context: CallContext, audience: Audience, command: string): Promise<Address[]> {
  const list = await fetchNodeList(context, command).catch((error: SlotwiseError) => {
    if (error.code !== 'NOPERM' || !context.router.topology.loaded) throw error;
  });
  const entries = list?.entries.filter(
    (entry) => isPresent(entry) && (audience === 'all' || entry.flags.includes('master')),
  );
  if (!entries?.length) return nodesInMap(context, audience);
  const nodes = entries.map(async (entry) => {
    const address = addressOf(context, entry);
    // Just after a failover, others list the old primary as one with no slots, though it has all its data.
    const isDoubtful = audience === 'primaries' && entry.ranges.length === 0;
    return isDoubtful && (await fetchNodeList(context, command, address))?.self.primaryId ? [] : [address];
  });
  return (await Promise.all(nodes)).flat();
}

/** Throws if some cannot be told apart. A script need not reach them all, as the client loads it where it is missing. */
function recipientsAmong(context: CallContext, nodes: Address[], command: string): Address[] {
  if (command !== 'SCRIPT LOAD') {
    checkReach(context, nodes, command);
    return nodes;
  }
  const { topology } = context.router;
  return nodes.filter((address) => {
    const node = topology.nodes.get(formatAddress(address));
    return !node?.failure || node.counters.connects > 0 || topology.shards.has(node);
  });
}

/**
 * The nodes in the map are asked at once, so that the command keeps its place among the caller's others.
 * The cluster's list then says whose answers count, and who else must be asked, through a failover too.
 */
async function sendToAll(
  outer: CallContext,
  audience: Audience,
  spec: CommandSpec,
  frame: Frame,
): Promise<PromiseSettledResult<Reply>[]> {
  const context = withDeadline(outer);
  const { deadline } = context;
  const asked = new Map<string, Promise<Reply>>();
  const send = (node: Address): Promise<Reply> => {
    const answer = asked.get(formatAddress(node)) ?? sendToNode(context, node, spec, frame);
    answer.catch(() => {});
    asked.set(formatAddress(node), answer);
    return answer;
  };
  const recipients = (nodes: Address[]): Address[] => recipientsAmong(context, nodes, spec.name);
  try {
    recipients(nodesInMap(context, audience)).forEach(send);
    for (let misses = 0; ; ) {
      const current = currentNodes(context, audience, spec.name).then(recipients);
      const nodes = await unlessSlow(current, context, misses).catch((error: SlotwiseError) => {
        throw asked.size > 0 && !spec.retryable ? Object.assign(error, { outcome: 'unknown' }) : error;
      });
      const answers = nodes && (await unlessSlow(Promise.allSettled(nodes.map(send)), context));
      if (answers) return answers;
      misses = nodes ? 0 : misses + 1;
    }
  } finally {
    context.router.cancel(deadline);
  }
}
