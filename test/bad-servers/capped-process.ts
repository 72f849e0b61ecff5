// Holds the clients, apart from the servers and under a memory cap. Nothing here catches an uncaught
// exception or an unhandled rejection, so either ends the process. It must exit by itself in the end.
import { Cluster, SlotwiseError } from '../../src';
import { CALLS } from './calls';

const clients = new Map<number, Cluster>();

const orders = {
  open({ client, seeds, ports, keyPrefix }) {
    // Whatever a server announces, only the test's own nodes are dialled.
    const mapAddress = ({ host, port }) => {
      if (host === '127.0.0.1' && ports.includes(port)) return { host, port };
      throw new Error('that is none of the nodes');
    };
    clients.set(client, new Cluster(seeds, { mapAddress, keyPrefix }));
  },

  async call({ client, name, timeoutMs }) {
    try {
      return { value: await CALLS[name].run(clients.get(client).with({ timeoutMs })) };
    } catch (error) {
      if (!(error instanceof SlotwiseError)) return { foreign: String(error?.stack ?? error) };
      const { code, outcome, node, message } = error;
      return { code, outcome, node, message };
    }
  },

  async close({ client }) {
    await clients.get(client).close({ timeoutMs: 0 });
    clients.delete(client);
  },

  /** The heap's cap does not cover `Buffer`s. This does. */
  peakMiB: () => process.resourceUsage().maxRSS / 1024,
};

process.on('message', async ({ id, order, ...details }) => {
  process.send({ id, answer: await orders[order](details) });
});
