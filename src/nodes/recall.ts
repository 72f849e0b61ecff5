import type { Connection } from '../connection/connection';
import { sendDirect } from '../connection/connection';
import { errorCode } from '../protocol/reader';
import type { PooledConnection } from './pool';

/**
 * Has a server withdraw the command that is blocked on a lease, and hands it back as never sent. `via` is
 * another connection, to the server with this id: on any other server the client id would be someone else's.
 */
export async function recall(lease: PooledConnection, via: Connection, serverId: string): Promise<void> {
  const { connection } = lease;
  const [reached, clientId] = await Promise.all([lease.ready, lease.clientId]);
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
