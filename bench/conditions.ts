// What some workloads have done to their cluster: distance, and slots that keep moving.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { MoveOptions, TestCluster, TestNode } from '../src/testing';
import { range } from './tasks/entries';

function delayRequests(client: Socket, { host, port }: TestNode, delayMs: number): void {
  const server = connect({ host, port, noDelay: true });
  let last = Promise.resolve();
  client.on('data', (chunk) => {
    const dueAt = performance.now() + delayMs;
    last = last.then(async () => {
      // Timers count whole milliseconds, so one can fire early.
      while (performance.now() < dueAt) await sleep(1);
      server.write(chunk);
    });
  });
  server.pipe(client);
  client.on('error', () => {}).on('close', () => server.destroy());
  server.on('error', () => client.destroy());
}

/** Puts a relay that holds each request back in front of each node, and resolves to their addresses once all nodes announce them. */
export async function addDelay({ nodes }: TestCluster, delayMs: number): Promise<string[]> {
  const addresses = await Promise.all(
    nodes.map(async (node) => {
      const relay = createServer({ noDelay: true }, (client) => delayRequests(client, node, delayMs));
      await once(relay.unref().listen(0, node.host), 'listening');
      const { port } = relay.address() as AddressInfo;
      await node.call('CONFIG', 'SET', 'cluster-announce-port', port);
      return `${node.host}:${port}`;
    }),
  );
  for (const node of nodes) {
    for (const address of addresses) {
      while (!String(await node.call('CLUSTER', 'NODES')).includes(`${address}@`)) await sleep(20);
    }
  }
  return addresses;
}

/** Moves the first slots between two primaries, key by key, there and back, until `work` has settled. */
export async function whileResharding<Outcome>(
  cluster: TestCluster,
  work: Promise<Outcome>,
  { slots = 1000, ...options }: MoveOptions & { slots?: number } = {},
): Promise<Outcome> {
  let isDone = false;
  async function keepMoving(): Promise<void> {
    const homes = cluster.nodes.slice(0, 2);
    const first = homes.indexOf(await cluster.ownerOf(0)) + 1;
    for (let turn = first; !isDone; turn++)
      await cluster.moveSlots(range(slots), homes[turn % 2] as TestNode, { ...options, method: 'keys' });
  }
  const [outcome] = await Promise.all([
    work.finally(() => {
      isDone = true;
    }),
    keepMoving(),
  ]);
  return outcome;
}
