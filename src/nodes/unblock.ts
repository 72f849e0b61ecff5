import { SilenceTimer } from '../base/stalls';
import { sleep } from '../base/timers';
import { allowingFor } from '../connection/congestion';
import { type Connection, sendDirect } from '../connection/connection';
import { errorCode } from '../protocol/reader';
import type { Node } from './node';
import type { PooledConnection } from './pool';

/** How long the server has to confirm that a blocked command was withdrawn, or to send more of its item. */
const UNBLOCK_MS = 1000;
const UNBLOCK_RETRY_MS = 5;

/**
 * Has the server answer the command that is blocked on a connection. Closing the socket instead could lose an item
 * that is on its way here. Resolves once the answer is in and no `CLIENT UNBLOCK` can hit a later command, or else
 * once the connection has ended.
 */
export async function unblock({ connection, clientId }: PooledConnection, node: Node): Promise<void> {
  const timer = new SilenceTimer(
    allowingFor(3, node.roundTripMs, UNBLOCK_MS),
    () => connection.destroy(),
    () => connection.progress,
  );
  try {
    const id = (await clientId) as number;
    // 0 means that the command has not reached the server yet, or has just been answered.
    while (!connection.idle && (await node.sendDirect('CLIENT', 'UNBLOCK', id, 'ERROR')) === 0)
      await sleep(UNBLOCK_RETRY_MS);
    // Its reply comes after that of the blocked command.
    if (!connection.idle) await sendDirect(connection, ['PING']).catch(() => {});
  } catch {
    connection.halfClose();
    await connection.ended;
  }
  timer.cancel();
}

/**
 * Has a server withdraw the command that is blocked on a pooled connection, and hands it back as never sent. `via` is
 * another connection, to the server with this id: on any other server the client id would be someone else's.
 */
export async function recall(pooled: PooledConnection, via: Connection, serverId: string): Promise<void> {
  const { connection } = pooled;
  const [reached, clientId] = await Promise.all([pooled.ready, pooled.clientId]);
  if (reached !== serverId || typeof clientId !== 'number' || connection.idle) return;
  connection.onPush = (reply) => {
    const { oldest } = connection;
    if (!(reply instanceof Error) || errorCode(reply) !== 'UNBLOCKED' || oldest === undefined) return false;
    oldest.written = false;
    connection.destroy(connection.lost('the cluster has replaced its node'));
    return true;
  };
  sendDirect(via, ['CLIENT', 'UNBLOCK', clientId, 'ERROR']).catch(() => {});
}
