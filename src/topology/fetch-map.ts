import type { Address } from '../base/address';
import { SlotwiseError } from '../base/errors';
import { clearTimeout, setTimeout } from '../base/timers';
import { fieldsOf } from '../commands';
import { isWithheld } from '../connection/handshake';
import type { ConnectionSettings } from '../connection/socket';
import { ConnectionError } from '../connection/socket';
import { findWrongPort } from '../connection/wrong-port';
import type { Node } from '../nodes/node';
import { type Member, parseSlotMap, type ServedRange, standaloneMap } from './cluster-slots';

/** How long a TLS handshake may take before the port is suspected of being a plain one. */
const SUSPICION_MS = 300;

export type MapHolder = Pick<Node, 'label' | 'address' | 'sendDirect' | 'disconnect'>;

/**
 * Asks one node for the slot map, or throws why it has none to give. `reach` turns announced addresses into those to dial.
 * A server that withholds the map counts as a lone one if it says that it is, or if `mayBeAlone`.
 */
export async function fetchMap(
  node: MapHolder,
  reach: (announced: Address) => Address,
  mayBeAlone = false,
): Promise<ServedRange[]> {
  let ranges: ServedRange[];
  try {
    const reply = await node.sendDirect('CLUSTER', 'SLOTS');
    if (!Array.isArray(reply))
      node.disconnect(new ConnectionError(node.label, 'its replies are out of step', 'other'));
    ranges = parseSlotMap(reply, node.address);
  } catch (error) {
    if (!(error instanceof SlotwiseError)) {
      throw noMap(node, `sent a slot map that cannot be read: ${(error as Error).message}`, 'PROTOCOL');
    }
    if (isWithheld(error)) {
      const mode = await modeOf(node);
      if (mayBeAlone || mode === 'standalone') return standaloneMap(node.address, mode === 'cluster');
    }
    throw error.command ? noMap(node, `refused CLUSTER SLOTS: ${error.message}`, error.code) : error;
  }
  if (ranges.length === 0) throw noMap(node, 'serves no slots: it is not part of a cluster yet');
  if (!ranges.some(({ primary }) => primary.address))
    throw noMap(node, 'announces no address for any primary');
  const members = new Set<Member>();
  for (const { primary, replicas } of ranges) {
    members.add(primary);
    for (const replica of replicas) members.add(replica);
  }
  for (const member of members) member.address &&= reach(member.address);
  return ranges;
}

/** With the option `standalone`: the map of a single server, once that has let the client in. */
export async function assumeMap(node: MapHolder): Promise<ServedRange[]> {
  await node.sendDirect('PING').catch((error: SlotwiseError) => {
    // A refusal of the command is an answer too.
    if (!error.command) throw error;
  });
  return standaloneMap(node.address);
}

export function notStandalone(node: MapHolder): SlotwiseError {
  return noMap(
    node,
    'redirects calls, so it is a node of a cluster. Remove the option standalone',
    'HANDSHAKE',
  );
}

/** `HELLO` needs no permission, but a proxy may lack it. */
async function modeOf(node: MapHolder): Promise<unknown> {
  const hello = await node.sendDirect('HELLO').catch((error: SlotwiseError) => {
    if (error.command === undefined) throw error;
    return undefined;
  });
  return fieldsOf(hello).get('mode');
}

/** For what needs the map of a cluster that the client has taken for a lone server. `sign` is what gave it away. */
export function mapWithheld({ label }: Pick<Node, 'label'>, sign: string, command?: string): SlotwiseError {
  const message =
    `${label} ${sign}, so this is a cluster whose slot map the user may not read. ` +
    'Allow CLUSTER SLOTS (+cluster|slots).';
  return new SlotwiseError('NOPERM', message, { outcome: 'not-applied', node: label, command });
}

/** For a client's first contact: where a seed takes the connection and then says nothing sensible, finds out why. */
export async function withPortCheck<T>(
  node: Node,
  settings: ConnectionSettings,
  answer: Promise<T>,
): Promise<T> {
  const check = (): Promise<SlotwiseError | undefined> =>
    node.wasReached && node.counters.connects === 0
      ? findWrongPort(node.address, settings)
      : Promise.resolve(undefined);
  const timer = setTimeout(async () => {
    const error = settings.tls && (await check());
    if (error) node.disconnect(error);
  }, SUSPICION_MS).unref();
  try {
    return await answer;
  } catch (error) {
    const failure = error as SlotwiseError;
    const mayWantTls =
      !settings.tls && (failure.code === 'PROTOCOL' || ConnectionError.is('hung-up', failure));
    throw (mayWantTls && (await check())) || error;
  } finally {
    clearTimeout(timer);
  }
}

export function noMap(node: MapHolder, reason: string, code = 'CLUSTERDOWN'): SlotwiseError {
  return new SlotwiseError(code, `${node.label} ${reason}.`, { outcome: 'not-applied', node: node.label });
}
