import net from 'node:net';
import { onTestFinished, vi } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { connect, connectionsNamed } from '../support/real-cluster';

let clients = 0;

/** A caching client, and the means to interfere with either of its two connections to a key's node. */
export async function connectWithTaps(cluster: TestCluster, key: string) {
  const spy = vi.spyOn(net, 'connect');
  onTestFinished(() => spy.mockRestore());
  const name = `tapped-${clients++}`;
  const redis = await connect(cluster, { cache: true, name });
  const node = await cluster.ownerOf(key);

  async function tap(which: 'shared' | 'tracked') {
    const lines = await connectionsNamed([node], name);
    const line = lines.find((line) => / flags=\S*t/.test(line) === (which === 'tracked'));
    const [, id, port] = /^id=(\d+) addr=\S+:(\d+) /.exec(line);
    const socket: net.Socket = spy.mock.results
      .map(({ value }) => value)
      .find(({ localPort, remotePort }) => localPort === Number(port) && remotePort === node.port);
    return {
      id,
      /** What the server sends is not read until `resume`. */
      pause: () => socket.pause(),
      resume: () => socket.resume(),
      destroy: () => socket.destroy(new Error('cut by the test')),
      kill: () => node.call('CLIENT', 'KILL', 'ID', id),
    };
  }

  return { redis, node, tap };
}
