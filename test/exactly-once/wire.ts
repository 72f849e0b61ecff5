import net from 'node:net';
import { onTestFinished, vi } from 'vitest';
import type { ClusterOptions } from '../../src';
import type { TestCluster, TestNode } from '../../src/testing';
import { until } from '../support/observe';
import { connect } from '../support/real-cluster';

const NAME = 'tapped-client';

type Cargo = 'requests' | 'replies';

interface Tap {
  socket: net.Socket;
  port: number;
  loses?: Cargo;
  hasLost?: boolean;
}

/**
 * An exactly-once client whose sockets can be broken step by step, so that a test can leave a write in
 * doubt, change the cluster at leisure, and only then let the client find out.
 */
export async function connectTapped(cluster: TestCluster, options?: ClusterOptions) {
  const taps: Tap[] = [];
  /** By port, the handshakes that wait for `mend`. */
  const barred = new Map<number, (() => void)[]>();
  const dial = net.connect;
  const spy = vi.spyOn(net, 'connect').mockImplementation(((target: net.TcpNetConnectOpts) => {
    const onread = target.onread as net.OnReadOpts;
    const callback = (size: number, buffer: Uint8Array) => drops('replies') || onread.callback(size, buffer);
    const socket = dial({ ...target, onread: { ...onread, callback } });
    const tap: Tap = { socket, port: target.port };
    const drops = (cargo: Cargo) => {
      if (tap.loses === cargo) tap.hasLost = true;
      return tap.loses === cargo;
    };
    const write = socket.write.bind(socket);
    socket.write = (chunk: Uint8Array) => {
      const bytes = Buffer.from(chunk);
      const isHandshake = bytes.includes(NAME);
      if (isHandshake) taps.push(tap);
      const waiting = isHandshake ? barred.get(tap.port) : undefined;
      if (waiting) waiting.push(() => socket.destroyed || write(bytes));
      else if (!drops('requests')) return write(bytes);
      return true;
    };
    return socket;
  }) as typeof net.connect);
  onTestFinished(() => spy.mockRestore());

  /** From now on the node's requests or replies are lost, and no new connection to it gets through. */
  function lose(cargo: Cargo, { port }: TestNode) {
    const broken = taps.filter((tap) => tap.port === port);
    for (const tap of broken) tap.loses = cargo;
    barred.set(port, []);
    return {
      /** Closes the connections, once they have lost something. */
      async cut() {
        await until(() => broken.some((tap) => tap.hasLost));
        for (const { socket } of broken) socket.destroy(new Error('cut by the test'));
      },
      mend() {
        for (const handshake of barred.get(port) ?? []) handshake();
        barred.delete(port);
      },
    };
  }

  /** Makes a call whose request or reply is lost. It learns nothing from that node until `meanwhile` ends. */
  async function losing<T>(cargo: Cargo, key: string, call: () => Promise<T>, meanwhile?: () => unknown) {
    const fault = lose(cargo, await cluster.ownerOf(key));
    const result = call();
    result.catch(() => {});
    await fault.cut();
    await meanwhile?.();
    fault.mend();
    return result;
  }

  const redis = await connect(cluster, { exactlyOnce: true, name: NAME, timeoutMs: 30_000, ...options });
  return { redis, lose, losing };
}
