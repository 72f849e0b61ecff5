import { Cluster, type ClusterOptions } from 'ioredis';
import { type FullClient, parseSeed, type Setup } from './client';
import { drive, toOptions } from './ioredis-interface';

export function open(seeds: string[], setup: Setup, options: ClusterOptions = {}): Promise<FullClient> {
  return drive(new Cluster(seeds.map(parseSeed), { ...options, ...toOptions(setup) }), setup);
}
