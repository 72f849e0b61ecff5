// Uses each of the packages that are built into dist, and prints what it read.
import { Cluster } from 'slotwise';
import { Cluster as IoredisCluster } from 'slotwise/ioredis';
import { KeyvRedis } from 'slotwise/keyv';

async function main(url) {
  const redis = new Cluster(url);
  const { hostname: host, port } = new URL(url);
  const adapted = new IoredisCluster([{ host, port: Number(port) }]);
  await redis.mset({ a: '1', b: '2' });
  await redis.rpush('jobs', 'job');
  const replies = [
    await redis.with({ cache: true }).get('a'),
    await redis.blpop('jobs', 1),
    await redis.incr('a', 'extra').catch((error) => error.name),
    await adapted.get('b'),
    await new KeyvRedis(redis).getMany(['a', 'b']),
  ];
  console.log(JSON.stringify(replies));
  await Promise.all([redis.close(), adapted.quit()]);
}

main(process.argv[2]);
