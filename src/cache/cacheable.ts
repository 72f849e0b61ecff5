import type { CommandSpec } from '../commands';
import type { RawReply } from '../protocol/reader';
import type { Read } from './read';

/**
 * Reads of one key whose answer depends only on its value. Left out are those that depend on the time
 * (`TTL`), on chance (`SRANDMEMBER`), on a cursor or on other keys.
 */
const CACHEABLE = new Set(
  `GET GETRANGE SUBSTR STRLEN GETBIT BITCOUNT BITPOS BITFIELD_RO DIGEST TYPE
  HEXISTS HGET HGETALL HKEYS HLEN HMGET HSTRLEN HVALS
  LINDEX LLEN LPOS LRANGE
  SCARD SISMEMBER SMEMBERS SMISMEMBER
  ZCARD ZCOUNT ZLEXCOUNT ZMSCORE ZRANGE ZRANGEBYLEX ZRANGEBYSCORE ZRANK ZREVRANGE ZREVRANGEBYLEX
  ZREVRANGEBYSCORE ZREVRANK ZSCORE
  GEODIST GEOHASH GEOPOS GEOSEARCH GEORADIUS_RO GEORADIUSBYMEMBER_RO
  XLEN XRANGE XREVRANGE
  ARCOUNT ARGET ARGETRANGE ARLEN ARMGET
  VCARD VDIM VEMB VGETATTR VISMEMBER`.split(/\s+/),
);

/** Some servers write coordinates with other digits over RESP3. */
export function differsInResp3({ spec: { word }, fields }: Read): boolean {
  return (
    word === 'GEOPOS' ||
    (word.startsWith('GEO') && fields.some((field) => /^withcoord$/i.test(String(field))))
  );
}

/** RESP3 gives members and scores in pairs, and RESP2 in one list. Its other shapes are changed as they are read. */
export function inResp2Shape({ spec: { word } }: Read, reply: RawReply): RawReply {
  return Array.isArray(reply) && word.startsWith('Z') && Array.isArray(reply[0]) ? reply.flat() : reply;
}

export function isCacheable({ name }: CommandSpec, args: readonly unknown[]): boolean {
  if (name === 'EXISTS') return args.length === 1 && !Array.isArray(args[0]);
  return args.length > 0 && CACHEABLE.has(name);
}
