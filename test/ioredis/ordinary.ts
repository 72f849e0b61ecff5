// Code as it is written for ioredis. It is compiled, and never run.
import Redis, {
  type ChainableCommander,
  Cluster,
  type ClusterNode,
  type ClusterOptions,
  type RedisKey,
  ReplyError,
} from '../../src/adapters/ioredis';

const options: ClusterOptions = {
  clusterRetryStrategy: (times) => Math.min(times * 100, 2000),
  dnsLookup: (address, callback) => callback(null, address),
  enableAutoPipelining: true,
  redisOptions: {
    tls: {},
    maxRetriesPerRequest: null,
    reconnectOnError: (error) => error.message.includes('READONLY'),
  },
};

export async function ordinary(nodes: ClusterNode[], key: RedisKey): Promise<unknown[]> {
  const redis: Cluster = new Redis.Cluster(nodes, options);
  redis
    .on('error', (error) => error instanceof ReplyError)
    .on('message', (channel, message) => channel + message);
  const text: string | null = await redis.get(key);
  // @ts-expect-error: the reply is typed
  const wrong: number = await redis.get(key);
  const bytes: Buffer | null = await redis.getBuffer(key);
  const hash: Record<string, string> = await redis.hgetall(key);
  const values: (string | null)[] = await redis.mget(['a', 'b']);
  const stored: 'OK' | null = await redis.set(key, 1, 'EX', 60, 'NX');
  const added: number = await redis.hset(key, { on: true, at: new Date() });
  redis.get(key, (error, reply) => error?.message ?? reply);
  redis.subscribe('news', (error, count) => error?.message ?? count);
  const batch: ChainableCommander = redis
    .pipeline()
    .set(key, 1)
    .incr(key, (error) => error);
  const results: [Error | null, unknown][] | null = await batch.exec();
  redis.multi([['get', 'a']]).exec((error, replies) => error ?? replies?.length);
  for (const node of redis.nodes('master'))
    node.scanStream({ match: '*' }).on('data', (keys) => node.del(keys));
  const info: string = await redis.info('server');
  return [
    text,
    wrong,
    bytes,
    hash,
    values,
    stored,
    added,
    results,
    info,
    await new Cluster(nodes).duplicate().quit(),
  ];
}
