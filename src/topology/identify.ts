import { parseAddress } from '../base/address';
import type { SlotwiseError } from '../base/errors';
import type { Connection } from '../connection/connection';
import { sendDirect } from '../connection/connection';
import type { ServedRange } from './cluster-slots';
import { fetchMap, type MapHolder } from './fetch-map';
import { idsIn } from './membership';
import type { Topology } from './topology';

/** Refusals that say nothing of whose the server is. A busy one must stay within reach of `SCRIPT KILL`. */
const INCONCLUSIVE = ['NOPERM', 'BUSY'];

/**
 * Part of every handshake: gives the id of the server that a new connection has reached, if it will say,
 * and throws if that is not one of the cluster's. An id that the map lacks may be a new node's, so then
 * the server's own map decides.
 */
export async function identify(topology: Topology, connection: Connection): Promise<string | undefined> {
  if (topology.standalone)
    return /^run_id:(\w+)/m.exec((await textOf(connection, 'INFO', 'server')) ?? '')?.[1];
  if (!topology.membership.isVerifiable) return undefined;
  const id = await textOf(connection, 'CLUSTER', 'MYID');
  if (id !== undefined && topology.membership.has(id)) return id;
  const ranges = await mapOn(connection, topology);
  const { membership, nodes } = topology;
  if (ranges === undefined) return undefined;
  const listed = idsIn(ranges);
  // Behind a proxy, a server's own id may be one that no map shows.
  if (membership.recognises(ranges)) return id !== undefined && listed.has(id) ? id : undefined;
  const node = nodes.get(connection.label);
  const expected = id === undefined && node ? membership.idsAt(node) : undefined;
  if (expected && [...expected].some((one) => listed.has(one))) return undefined;
  if (node) topology.onStranger(node, ranges);
  throw connection.lost('the server there is not a node of this cluster');
}

async function textOf(connection: Connection, ...command: string[]): Promise<string | undefined> {
  const reply = await sendDirect(connection, command).catch(() => undefined);
  return typeof reply === 'string' ? reply : undefined;
}

async function mapOn(connection: Connection, topology: Topology): Promise<ServedRange[] | undefined> {
  const { label } = connection;
  const holder: MapHolder = {
    label,
    address: topology.nodes.get(label)?.address ?? parseAddress(label),
    sendDirect: (...command) => sendDirect(connection, command),
    disconnect: (error) => connection.destroy(error),
  };
  try {
    return await fetchMap(holder, (announced) => topology.reach(announced));
  } catch (error) {
    const failure = error as SlotwiseError;
    if (INCONCLUSIVE.includes(failure.code)) return undefined;
    throw connection.lost(failure.message.replace(/\.$/, ''), failure);
  }
}
