import type { Cluster as Original } from 'ioredis';
import { Cluster, type ClusterOptions } from 'slotwise/ioredis';
import type { FullClient, Setup } from './client';
import { drive, toOptions } from './ioredis-interface';

export function open(seeds: string[], setup: Setup): Promise<FullClient> {
  return drive(new Cluster(seeds, toOptions(setup) as ClusterOptions) as unknown as Original, setup, true);
}
