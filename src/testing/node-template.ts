import { randomUUID } from 'node:crypto';
import { invalidArgument } from '../base/errors';
import type { ConnectionSettings } from '../connection/socket';
import { type Certificates, makeCertificates } from './certificates';
import { findServer } from './find-server';
import type { StartOptions } from './options';
import { Partitions } from './partitions';
import { HARNESS_USER } from './server-config';
import { Workspace } from './workspace';

/** What the nodes of one cluster have in common. */
export interface NodeTemplate {
  workspace: Workspace;
  program: string;
  options: StartOptions;
  clustered: boolean;
  /** The password of the harness's user. */
  secret: string;
  certificates: Certificates | undefined;
  partitions: Partitions;
}

/** Opens a workspace, which the caller must close. */
export async function createTemplate(options: StartOptions, clustered: boolean): Promise<NodeTemplate> {
  const tls = options.tls === true ? {} : options.tls || undefined;
  if (tls && options.proxy) {
    throw invalidArgument("tls and proxy do not go together: the relay must read who is a node's peer.");
  }
  const program = findServer(options.server);
  const workspace = new Workspace();
  try {
    const certificates = tls && (await makeCertificates(workspace.folder, tls));
    return {
      workspace,
      program,
      options,
      clustered,
      secret: randomUUID(),
      certificates,
      partitions: new Partitions(),
    };
  } catch (error) {
    await workspace.close();
    throw error;
  }
}

/** How the harness itself connects. It trusts the authority alone, since a test may choose any names. */
export function harnessSettings({ secret, certificates }: NodeTemplate): Partial<ConnectionSettings> {
  return {
    credentials: () => ({ username: HARNESS_USER, password: secret }),
    tls: certificates && (() => ({ ...certificates.client, checkServerIdentity: () => undefined })),
  };
}

export function urlOf({ options: { tls, password } }: NodeTemplate, address: string): string {
  return `${tls ? 'rediss' : 'redis'}://${password ? `:${encodeURIComponent(password)}@` : ''}${address}`;
}
