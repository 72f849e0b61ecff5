// Each list runs in order on an empty cluster, and each reply is held against the type that the compiler gives it.
import type { View } from '../../src';

/** With `buffers`, a bulk reply and a status reply differ in type. */
type Redis = View<true>;

interface Known {
  port: number;
  nodeId: string;
  lua: string;
  sha1: string;
  library: string;
  dumpedKey: Buffer;
  dumpedFunctions: Buffer;
}

/** Redis 6.2 and later, and Valkey. */
// biome-ignore format: related calls share a line
export const everywhere = (r: Redis, known: Known) => [
  r.set('s', 1), r.set('s', 2, 'NX'), r.set('s', 1, 'GET'), r.get('s'), r.get('none'), r.append('s', 0),
  r.incr('s'), r.incrby('s', 2), r.decr('s'), r.decrby('s', 2), r.incrbyfloat('s', 0.5),
  r.getrange('s', 0, 1), r.substr('s', 0, 1), r.getset('s', 1), r.getex('s', 'EX', 60), r.setex('s', 60, 1),
  r.psetex('s', 60000, 1), r.setnx('s', 1), r.setrange('s', 0, 2), r.strlen('s'),
  r.mset('{t}a', 1, '{t}b', 2), r.msetnx({ '{t}a': 1 }), r.mget('s', 'none'), r.getdel('{t}b'),
  r.setbit('bits', 1, 1), r.getbit('bits', 1), r.bitcount('bits'), r.bitpos('bits', 1),
  r.bitop('NOT', '{t}b', '{t}a'),
  r.bitfield('bits', 'OVERFLOW', 'FAIL', 'INCRBY', 'u1', 1, 1, 'GET', 'u8', 0),
  r.bitfield_ro('bits', 'GET', 'u8', 0),

  r.copy('{t}a', '{t}c'), r.rename('{t}c', '{t}d'), r.renamenx('{t}d', '{t}c'), r.exists('s'), r.touch('s'),
  r.type('s'), r.dump('s'), r.restore('restored', 0, known.dumpedKey), r.expire('s', 60),
  r.pexpire('s', 60000), r.expireat('s', 4e9), r.pexpireat('s', 4e12), r.ttl('s'), r.pttl('s'),
  r.persist('s'), r.del('{t}b'), r.unlink('{t}c'), r.object('ENCODING', 's'), r.object('IDLETIME', 's'),
  r.object('REFCOUNT', 'none'), r.migrate('127.0.0.1', known.port, 'none', 0, 100), r.memory('USAGE', 's'),
  r.memory('USAGE', 'none'),

  r.hset('h', { f: 1 }), r.hmset('h', 'g', 2), r.hsetnx('h', 'f', 1), r.hget('h', 'f'),
  r.hmget('h', 'f', 'none'), r.hgetall('h'), r.hkeys('h'), r.hvals('h'), r.hlen('h'), r.hexists('h', 'f'),
  r.hstrlen('h', 'f'), r.hincrby('h', 'f', 1), r.hincrbyfloat('h', 'g', 0.5), r.hrandfield('h'),
  r.hrandfield('h', 2, 'WITHVALUES'), r.hscan('h', 0), r.hdel('h', 'g'),

  r.rpush('{t}l', [1, 2, 3, 4, 5, 6, 7, 8, 9]), r.lpush('{t}l', 0), r.lpushx('{t}l', 0), r.rpushx('{t}l', 9),
  r.linsert('{t}l', 'AFTER', 1, 1), r.lset('{t}l', 0, 0), r.lindex('{t}l', 0), r.llen('{t}l'),
  r.lrange('{t}l', 0, 1), r.lpos('{t}l', 1), r.lpos('{t}l', 1, 'COUNT', 0), r.sort('{t}l'),
  r.sort('{t}l', 'STORE', '{t}sorted'), r.lrem('{t}l', 1, 1), r.ltrim('{t}l', 0, -1), r.lpop('{t}l'),
  r.lpop('none', 2), r.rpop('{t}l', 2), r.lmove('{t}l', '{t}l', 'LEFT', 'RIGHT'),
  r.blmove('{t}l', '{t}l', 'LEFT', 'RIGHT', 1), r.rpoplpush('{t}l', '{t}l'), r.brpoplpush('{t}l', '{t}l', 1),
  r.blpop('{t}l', 1), r.brpop('{t}l', 1),

  r.sadd('{t}s', [1, 2, 3, 4, 5]), r.scard('{t}s'), r.smembers('{t}s'), r.sismember('{t}s', 1),
  r.smismember('{t}s', 1, 9), r.srandmember('{t}s'), r.srandmember('{t}s', 2), r.sscan('{t}s', 0),
  r.smove('{t}s', '{t}s2', 1), r.sdiff('{t}s', '{t}s2'), r.sinter('{t}s'), r.sunion('{t}s', '{t}s2'),
  r.sdiffstore('{t}s2', '{t}s'), r.sinterstore('{t}s2', '{t}s'), r.sunionstore('{t}s2', '{t}s'),
  r.srem('{t}s', 2), r.spop('{t}s'), r.spop('{t}s', 1),

  r.zadd('{t}z', [1, 'a', 2, 'b', 3, 'c', 4, 'd', 5, 'e', 6, 'f', 7, 'g']), r.zadd('{t}z', 'INCR', 0.5, 'a'),
  r.zincrby('{t}z', 0.1, 'a'), r.zcard('{t}z'), r.zcount('{t}z', 0, 9), r.zlexcount('{t}z', '-', '+'),
  r.zscore('{t}z', 'a'), r.zmscore('{t}z', 'a', 'none'), r.zrank('{t}z', 'a'), r.zrevrank('{t}z', 'none'),
  r.zrandmember('{t}z'), r.zrandmember('{t}z', 1, 'WITHSCORES'), r.zscan('{t}z', 0),
  r.zrange('{t}z', 0, 1, 'WITHSCORES'), r.zrangebylex('{t}z', '-', '+'), r.zrangebyscore('{t}z', 0, 9),
  r.zrevrange('{t}z', 0, 1), r.zrevrangebylex('{t}z', '+', '-'), r.zrevrangebyscore('{t}z', 9, 0),
  r.zdiff(1, '{t}z'), r.zinter(1, '{t}z'), r.zunion(1, ['{t}z'], 'WEIGHTS', [2], 'WITHSCORES'),
  r.zdiffstore('{t}z2', 1, '{t}z'), r.zinterstore('{t}z2', 1, '{t}z'), r.zunionstore('{t}z2', 1, '{t}z'),
  r.zrangestore('{t}z2', '{t}z', 0, -1), r.zpopmin('{t}z'), r.zpopmax('{t}z', 1), r.bzpopmin('{t}z', 1),
  r.bzpopmax('{t}z', 1), r.zrem('{t}z2', 'a'), r.zremrangebyrank('{t}z2', 0, 0),
  r.zremrangebyscore('{t}z2', 0, 3), r.zremrangebylex('{t}z2', '-', '+'),

  r.xadd('x', '1-1', { f: 'v' }), r.xadd('x', 'MAXLEN', '~', 100, '2-1', 'f', 'v'),
  r.xadd('none', 'NOMKSTREAM', '*', { f: 'v' }), r.xadd('none', 'NOMKSTREAM', '*', 'f', 'v'), r.xlen('x'),
  r.xrange('x', '-', '+'), r.xrevrange('x', '+', '-', 'COUNT', 1), r.xread('COUNT', 1, 'STREAMS', ['x'], [0]),
  r.xread('BLOCK', 10, 'STREAMS', 'x', '$'), r.xgroup('CREATE', 'x', 'g', 0), r.xgroup('SETID', 'x', 'g', 0),
  r.xgroup('CREATECONSUMER', 'x', 'g', 'c'), r.xpending('x', 'g'),
  r.xreadgroup('GROUP', 'g', 'c', 'STREAMS', 'x', '>'), r.xreadgroup('GROUP', 'g', 'c', 'STREAMS', 'x', '>'),
  r.xpending('x', 'g'), r.xpending('x', 'g', 'IDLE', 0, '-', '+', 9, 'c'), r.xdel('x', '1-1'),
  r.xreadgroup('GROUP', 'g', 'c', 'STREAMS', 'x', 0), r.xinfo('STREAM', 'x', 'FULL'), r.xinfo('GROUPS', 'x'),
  r.xinfo('CONSUMERS', 'x', 'g'), r.xautoclaim('x', 'g', 'c', 0, 0),
  r.xautoclaim('x', 'g', 'c', 0, 0, 'JUSTID'), r.xclaim('x', 'g', 'c', 0, ['1-1', '2-1']),
  r.xclaim('x', 'g', 'c', 0, '2-1', 'JUSTID'), r.xack('x', 'g', '2-1'),
  r.xgroup('DELCONSUMER', 'x', 'g', 'c'), r.xgroup('DESTROY', 'x', 'g'), r.xsetid('x', '5-1'),
  r.xtrim('x', 'MINID', 1),

  r.geoadd('{t}g', 1, 2, 'a', 1.1, 2, 'b'), r.geodist('{t}g', 'a', 'b', 'km'), r.geohash('{t}g', 'a', 'none'),
  r.geopos('{t}g', 'a', 'none'), r.geosearch('{t}g', 'FROMMEMBER', 'a', 'BYRADIUS', 99, 'km'),
  r.geosearch('{t}g', 'FROMLONLAT', 1, 2, 'BYBOX', 9, 9, 'km', 'WITHCOORD', 'WITHHASH', 'WITHDIST'),
  r.geosearchstore('{t}g2', '{t}g', 'FROMMEMBER', 'a', 'BYRADIUS', 99, 'km', 'STOREDIST'),
  r.georadius('{t}g', 1, 2, 9, 'km', 'WITHDIST'), r.georadius('{t}g', 1, 2, 9, 'km', 'STORE', '{t}g2'),
  r.georadius_ro('{t}g', 1, 2, 9, 'km', 'WITHHASH'), r.georadiusbymember('{t}g', 'a', 9, 'km', 'WITHCOORD'),
  r.georadiusbymember('{t}g', 'a', 9, 'km', 'COUNT', 1, 'STOREDIST', '{t}g2'),
  r.georadiusbymember_ro('{t}g', 'a', 9, 'km'),

  r.pfadd('{t}p', 'a'), r.pfcount('{t}p'), r.pfmerge('{t}p2', '{t}p'),

  r.script('LOAD', known.lua), r.script('EXISTS', known.sha1), r.eval(known.lua, 1, ['s'], ['arg']),
  r.evalsha(known.sha1, 0), r.script('FLUSH'),

  r.publish('news', 'hello'), r.pubsub('CHANNELS'), r.pubsub('NUMSUB', 'news'),

  r.ping(), r.ping('hello'), r.echo('hello'), r.time(), r.lolwut(), r.dbsize(), r.keys('*'), r.randomkey(),
  r.wait(0, 10), r.acl('SETUSER', 'reader', 'on'), r.acl('DELUSER', 'reader'), r.acl('CAT'), r.acl('GENPASS'),
  r.acl('WHOAMI'), r.cluster('INFO'), r.cluster('NODES'), r.cluster('KEYSLOT', 's'),
  r.cluster('REPLICAS', known.nodeId), r.cluster('SLAVES', known.nodeId), r.cluster('SLOTS'), r.command(),
  r.command('COUNT'), r.command('GETKEYS', 'get', 's'), r.command('INFO', 'get', 'none'),
  r.config('SET', { 'maxmemory-policy': 'allkeys-lfu' }), r.object('FREQ', 's'), r.config('RESETSTAT'),
  r.config('REWRITE'), r.latency('RESET'), r.memory('PURGE'), r.slowlog('LEN'), r.slowlog('RESET'),
  r.flushdb(), r.flushall(),
];

/** Redis 7.2 and later, and Valkey. */
// biome-ignore format: related calls share a line
export const since72 = (r: Redis, known: Known) => [
  r.mset('{t}a', 'abc', '{t}b', 'abd'), r.lcs('{t}a', '{t}b'), r.lcs('{t}a', '{t}b', 'LEN'),
  r.lcs('{t}a', '{t}b', 'IDX', 'WITHMATCHLEN'), r.expiretime('{t}a'), r.pexpiretime('{t}a'),
  r.rpush('l', 1, 2), r.sort_ro('l'), r.lmpop(1, 'l', 'LEFT'), r.blmpop(1, 1, 'l', 'LEFT'),
  r.sintercard(1, 'none'), r.zadd('z', 1, 'a', 2, 'b'), r.zrank('z', 'a', 'WITHSCORE'),
  r.zrevrank('z', 'a', 'WITHSCORE'), r.zintercard(1, 'z'), r.zmpop(1, 'z', 'MIN'), r.bzmpop(1, 1, 'z', 'MIN'),

  r.script('LOAD', known.lua), r.eval_ro(known.lua, 0), r.evalsha_ro(known.sha1, 0),
  r.function('LOAD', 'REPLACE', known.library), r.fcall('one', 0), r.fcall_ro('one', 1, 'l'),
  r.function('LIST', 'WITHCODE'), r.function('DUMP'), r.function('DELETE', 'numbers'),
  r.function('RESTORE', known.dumpedFunctions), r.function('FLUSH'),

  r.spublish('news', 'hello'), r.pubsub('SHARDCHANNELS'), r.pubsub('SHARDNUMSUB', 'news'),
  r.waitaof(0, 0, 10), r.cluster('SHARDS'), r.command('DOCS', 'set'),
  r.command('GETKEYSANDFLAGS', 'get', 's'), r.command('LIST'),
];

/** Redis 8.8 and Valkey 9.1. */
// biome-ignore format: related calls share a line
export const newest = (r: Redis) => [
  r.msetex(1, { s: 1 }, 'EX', 60), r.hsetex('h', 'EX', 60, 'FIELDS', 1, { f: 1 }),
  r.hexpire('h', 60, 'FIELDS', 1, 'f'), r.hpexpire('h', 60000, 'FIELDS', 1, 'f'),
  r.hexpireat('h', 4e9, 'FIELDS', 1, 'f'), r.hpexpireat('h', 4e12, 'FIELDS', 1, 'f'),
  r.httl('h', 'FIELDS', 1, 'f'), r.hpttl('h', 'FIELDS', 1, 'f'), r.hexpiretime('h', 'FIELDS', 1, 'f'),
  r.hpexpiretime('h', 'FIELDS', 1, 'f'), r.hpersist('h', 'FIELDS', 1, 'f'),
  r.hgetex('h', 'FIELDS', 2, 'f', 'none'), r.hgetdel('h', 'FIELDS', 2, 'f', 'none'),
];

/** Redis 8.8 alone. */
// biome-ignore format: related calls share a line
export const redis88 = (r: Redis) => [
  r.increx('s'), r.increx('s', 'BYFLOAT', 0.5), r.digest('s'), r.delex('s'),

  r.xadd('x', 'IDMPAUTO', 'producer', '*', { f: 'v' }), r.xcfgset('x', 'IDMP-DURATION', 10),
  r.xgroup('CREATE', 'x', 'g', 0), r.xreadgroup('GROUP', 'g', 'c', 'CLAIM', 0, 'STREAMS', 'x', '>'),
  r.xnack('x', 'g', 'FAIL', 'IDS', 1, ['1-1'], 'FORCE'), r.xackdel('x', 'g', 'ACKED', 'IDS', 1, '1-1'),
  r.xdelex('x', 'IDS', 1, ['1-1']),

  r.arset('a', 0, 1, 2, 'x'), r.armset('a', { 5: 7 }), r.arcount('a'), r.arlen('a'), r.arget('a', 4),
  r.armget('a', 0, 4), r.argetrange('a', 0, 5), r.arscan('a', 0, 9), r.arlastitems('a', 9),
  r.argrep('a', '-', '+', 'EXACT', 'x'), r.argrep('a', 0, 9, 'EXACT', 'x', 'WITHVALUES'),
  r.arinfo('a', 'FULL'), r.arop('a', 0, 9, 'SUM'), r.arop('a', 0, 9, 'AND'), r.arop('none', 0, 9, 'AND'),
  r.arop('a', 0, 9, 'MATCH', 'x'), r.arseek('a', 6), r.arnext('a'), r.arinsert('a', 'y'),
  r.arring('ring', 3, 'y'), r.ardel('a', 0), r.ardelrange('a', 0, 1),

  r.vadd('v', 'VALUES', 2, 1, 2, 'e'), r.vadd('v', 'FP32', Buffer.from(Float32Array.of(2, 1).buffer), 'f'),
  r.vsetattr('v', 'e', '{"a": 1}'), r.vgetattr('v', 'e'), r.vcard('v'), r.vdim('v'), r.vemb('v', 'e'),
  r.vemb('v', 'e', 'RAW'), r.vemb('v', 'none'), r.vinfo('v'), r.vismember('v', 'e'),
  r.vlinks('v', 'e', 'WITHSCORES'), r.vrandmember('v'), r.vrandmember('v', 2), r.vrange('v', '-', '+'),
  r.vsim('v', 'VALUES', 2, 1, 2, 'WITHSCORES'), r.vsim('v', 'ELE', 'e', 'WITHATTRIBS'), r.vrem('v', 'e'),
  r.vadd('v', 'VALUES', 2, [1, 3], 'g'), r.vsim('v', 'VALUES', 2, [1, 3], 'COUNT', 1),
];

/** Valkey 9.1 alone. */
// biome-ignore format: related calls share a line
export const valkey91 = (r: Redis, known: Known) => [
  r.delifeq('s', 1), r.clusterscan(0), r.geoadd('g', 1, 2, 'a'),
  r.geosearch('g', 'BYPOLYGON', 3, 0, 0, 3, 0, 0, 9, 'WITHDIST'), r.script('LOAD', known.lua),
  r.script('SHOW', known.sha1), r.commandlog('LEN', 'SLOW'), r.commandlog('RESET', 'SLOW'),
];
