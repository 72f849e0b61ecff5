import { expect, test } from 'vitest';
import { ShardIds } from '../../src/topology/shard-ids';

/** Takes in maps such as `'A:a B'`, and gives the shard ids of their primaries as numbers. */
function idsThrough(...maps: string[]) {
  const shardIds = new ShardIds();
  const nodes = new Map();
  const node = (label) => nodes.set(label, nodes.get(label) ?? { label }).get(label);
  const seen = [];
  let before = new Map();
  return maps.map((map) => {
    const members = map.split(' ').map((shard) => shard.split(':').map(node));
    const shards = new Map(members.map(([primary, ...replicas]) => [primary, { primary, replicas }]));
    shardIds.trace(shards, before, new Map());
    before = shards;
    const ids = [...shards.keys()].map(({ shardId }) => shardId);
    seen.push(...ids.filter((shardId) => !seen.includes(shardId)));
    return ids.map((shardId) => seen.indexOf(shardId)).join(' ');
  });
}

test('a shard id passes to a promoted replica, also through maps from nodes that have not heard yet', () => {
  expect(idsThrough('A:a B', 'a B', 'A:a B', 'A B', 'a B')).toEqual(new Array(5).fill('0 1'));
});

test('a former replica that serves beside its primary gets a shard id of its own', () => {
  expect(idsThrough('A:a', 'a A', 'a')).toEqual(['0', '1 0', '1']);
});

test('a new primary that takes over by migration does not inherit the shard id of its new replica', () => {
  expect(idsThrough('A', 'N:A', 'A')).toEqual(['0', '1', '1']);
});
