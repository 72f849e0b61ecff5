import { checkOptions } from '../base/validate';
import type { ClientTls } from './certificates';
import { LocalNode, type TestNode } from './local-node';
import { createTemplate, urlOf } from './node-template';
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
  const template = await createTemplate(options, false);
  const node = await LocalNode.launch(template).catch(async (error) => {
    await template.workspace.close();
    throw error;
  });
  const { host, port, address } = node;
  const stop = (): Promise<void> => template.workspace.close().then(() => node.kill());
  return {
    host,
    port,
    address,
    url: urlOf(template, address),
    tls: template.certificates?.client,
    call: (...command) => node.call(...command),
    kill: () => node.kill(),
    restart: () => node.restart(),
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
