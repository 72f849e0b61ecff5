import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import type { Address } from '../../src/base/address';
import type { Execution } from '../history';
import { TOKEN } from '../keys';

const LINE = /^\+([\d.]+) \[\d+ (\S+)\] "(\w+)"/;
const WITH_TOKEN = new RegExp(`\\] "(?:append|rpush|s?publish|echo)" (?:"[^"]*" )?"(${TOKEN.source})"$`, 'i');

/**
 * Notes each command with a token that a server runs, a script's inner commands included. `MONITOR` shows nothing
 * that was refused, and does show what replication later loses.
 */
export async function monitor(
  node: string,
  direct: Address,
  nodeAddresses: string[],
  executions: Execution[],
): Promise<Socket> {
  // A peer's commands are copies. Either this server dialled it, or it logged in, as no client here does.
  const peers = new Set(nodeAddresses);
  const socket = connect(direct);
  const lines = createInterface({ input: socket }).on('error', () => {});
  socket.on('error', () => {}).write('MONITOR\r\n');
  const [answer] = await once(lines, 'line');
  if (answer !== '+OK') throw new Error(`${node} refused MONITOR: ${answer}`);
  lines.on('line', (line) => {
    const [, seconds, sender = '', command = ''] = LINE.exec(line) ?? [];
    if (command.toUpperCase() === 'AUTH') peers.add(sender);
    const token = peers.has(sender) ? undefined : WITH_TOKEN.exec(line)?.[1];
    if (token) executions.push({ token, node, at: Number(seconds) * 1000 });
  });
  return socket;
}
