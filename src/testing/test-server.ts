import { checkOptions } from '../base/validate';
import { drawBlueprint, urlOf } from './blueprint';
import type { ClientTls } from './certificates';
import { LocalNode, type TestNode } from './local-node';
import { SERVER_CHECKS, type ServerOptions } from './options';

export interface TestServer extends Pick<TestNode, 'host' | 'port' | 'address' | 'call'> {
  /** With the password, if there is one. */
  readonly url: string;
  /** The `tls` option for a client, if the server speaks TLS. */
  readonly tls: ClientTls | undefined;
  kill(): Promise<void>;
  /** Resolves once the server listens again, on the same port and files. */
  restart(): Promise<void>;
  /** Kills the server and removes its files. May be called twice. */
  stop(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

/** Starts one real server, with cluster mode off, on a free loopback port. */
export async function startServer(options: ServerOptions = {}): Promise<TestServer> {
  checkOptions(options, SERVER_CHECKS);
  const blueprint = await drawBlueprint(options, false);
  const node = await LocalNode.launch(blueprint).catch(async (error) => {
    await blueprint.workspace.close();
    throw error;
  });
  const { host, port, address } = node;
  const stop = (): Promise<void> => blueprint.workspace.close().then(() => node.kill());
  return {
    host,
    port,
    address,
    url: urlOf(blueprint, address),
    tls: blueprint.certificates?.client,
    call: (...command) => node.call(...command),
    kill: () => node.kill(),
    restart: () => node.restart(),
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
