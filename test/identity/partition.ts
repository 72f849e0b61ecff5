import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';
import { type StartOptions, startCluster, type TestCluster, type TestNode } from '../../src/testing';
import { BUS_OFFSET } from '../../src/testing/server-config';
import { until } from '../support/observe';

/** Where a message on the cluster bus has its sender's id. */
const SENDER = [40, 80] as const;

/** A cluster that stops when the test ends. */
export async function ownCluster(options: StartOptions): Promise<TestCluster> {
  const cluster = await startCluster(options);
  onTestFinished(() => cluster.stop());
  return cluster;
}

/** Leads the cluster bus through relays. The function that it gives cuts some nodes off from the rest, but not from clients. */
export async function relayBus({ nodes }: TestCluster) {
  const links = new Set<{ from: string; to: string; socket: Socket }>();
  let minority: string[] = [];
  const crosses = ({ from, to }) => minority.includes(from) !== minority.includes(to);

  for (const node of nodes) {
    const relay = createServer({ noDelay: true }, (socket) => {
      socket.on('error', () => {});
      socket.once('data', (first) => {
        const link = { from: first.toString('latin1', ...SENDER), to: node.id, socket };
        if (crosses(link)) return;
        const bus = connect({ host: node.host, port: node.port + BUS_OFFSET, noDelay: true });
        bus.on('error', () => socket.destroy()).write(first);
        socket.pipe(bus).pipe(socket);
        links.add(link);
        socket.on('close', () => links.delete(link) && bus.destroy());
      });
    });
    onTestFinished(() => void relay.close());
    await once(relay.listen(0, node.host), 'listening');
    await node.call('CONFIG', 'SET', 'cluster-announce-bus-port', (relay.address() as AddressInfo).port);
  }
  await until(() => links.size === nodes.length * (nodes.length - 1));

  return (...cutOff: TestNode[]) => {
    minority = cutOff.map(({ id }) => id);
    for (const link of links) if (crosses(link)) link.socket.destroy();
  };
}

export const promotionOf = (replica: TestNode) =>
  until(async () => (await replica.call('ROLE'))[0] === 'master');

/** The time that a condition takes to come true. */
export async function timeUntil(condition: () => unknown): Promise<number> {
  const start = performance.now();
  await until(condition);
  return performance.now() - start;
}
