// Starts a cluster, freezes a node, prints the process ids, and ends as its input says without stopping it.
import { startCluster } from '../../src/testing';

const cluster = await startCluster({ primaries: 2 });
await cluster.freeze(cluster.nodes[0]);
console.log(JSON.stringify(cluster.nodes.map(({ pid }) => pid)));

process.stdin.on('data', async (data) => {
  const ending = String(data);
  if (ending === 'exit') process.exit(0);
  if (ending === 'throw') throw new Error('uncaught');
  if (ending === 'stop') return cluster.stop().then(() => process.stdin.destroy());
  // To the whole process group, as a terminal or a CI runner does.
  process.kill(-process.pid, ending);
});
