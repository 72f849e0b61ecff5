import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import tls from 'node:tls';
import { afterAll, beforeAll, vi } from 'vitest';
import { Cluster, type ClusterOptions } from '../../src';
import { startCluster, startServer, type TestNode } from '../../src/testing';
import { makeCertificates } from '../../src/testing/certificates';
import { listing } from './habits';
import { type Habits, Relay } from './relay';
import type { Service } from './services';

export const PASSWORD = 's3cret';

/** A service's imitation, and the clients that were opened on it. */
export interface Imitation extends AsyncDisposable {
  relay: Relay;
  /** The real servers, primaries first. */
  servers: TestNode[];
  /** Each has keys of its own, since the imitations share their servers. */
  open(options?: ClusterOptions): Cluster;
}

/** Starts the servers for a file's imitations, and has its clients trust the relays as they would a public authority. */
export function useServices(kinds: Service['servers'][] = ['shards', 'shard', 'single']) {
  const folder = mkdtempSync(join(tmpdir(), 'slotwise-hosted-'));
  const started = new Map<Service['servers'], { nodes: TestNode[]; stop(): Promise<void> }>();
  let certificate: Habits['certificate'];
  let clients = 0;

  async function start(kind: Service['servers']) {
    const options = { password: PASSWORD, config: { user: `app on >${PASSWORD} ~* &* +@all` } };
    if (kind !== 'single')
      return startCluster({
        ...options,
        primaries: kind === 'shard' ? 1 : 2,
        replicas: 1,
        nodeTimeoutMs: 15_000,
      });
    const server = await startServer(options);
    return { nodes: [server as unknown as TestNode], stop: server.stop };
  }

  beforeAll(async () => {
    const [{ client, config }] = await Promise.all([
      makeCertificates(folder, {}),
      ...kinds.map(async (kind) => started.set(kind, await start(kind))),
    ]);
    const [cert, key] = ['cert', 'key'].map((name) => readFileSync(config[`tls-${name}-file`], 'utf8'));
    certificate = { cert, key };
    const { connect } = tls;
    const secureContext = tls.createSecureContext(client);
    vi.spyOn(tls, 'connect').mockImplementation((options) =>
      connect({ ...(options as object), secureContext }),
    );
  });
  afterAll(async () => {
    await Promise.all(Array.from(started.values(), (servers) => servers.stop()));
    rmSync(folder, { recursive: true });
  });

  return async function imitate(service: Omit<Service, 'heading'>): Promise<Imitation> {
    const { nodes } = started.get(service.servers);
    const others = [
      ...(service.others ?? []),
      ...(service.servers === 'shard' ? [listing(nodes[0], nodes[1])] : []),
    ];
    const relay = await Relay.before(nodes, {
      ...service,
      others,
      certificate: service.plain ? undefined : certificate,
    });
    const opened: Cluster[] = [];
    return {
      relay,
      servers: nodes,
      open(options) {
        const login = options?.credentials ? {} : { password: PASSWORD };
        const usual = { ...login, tls: !service.plain, keyPrefix: `${clients++}:`, timeoutMs: 10_000 };
        const redis = new Cluster(relay.seed, { ...usual, ...options }) as Cluster;
        opened.push(redis);
        return redis;
      },
      async [Symbol.asyncDispose]() {
        await Promise.all(opened.map((redis) => redis.close({ timeoutMs: 0 })));
        await relay[Symbol.asyncDispose]();
      },
    };
  };
}
