import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { SlotwiseError } from '../base/errors';

export interface TlsSetup {
  /** The host names and addresses in the servers' certificate. Default `localhost`, `127.0.0.1` and `::1`. */
  names?: readonly string[] | undefined;
  /** Whether the servers demand a certificate of their clients. Default `false`. */
  clientCertificates?: boolean | undefined;
}

/** What a client needs, as PEM text under the names of Node's TLS options. */
export interface ClientTls {
  ca: string;
  /** These two are there only if the servers demand them. */
  cert?: string;
  key?: string;
}

export interface Certificates {
  client: ClientTls;
  /** The servers' settings that name the files. */
  config: Record<string, string>;
}

const DEFAULT_NAMES = ['localhost', '127.0.0.1', '::1'];
const NEW_CERTIFICATE = 'req -x509 -nodes -days 30 -newkey ec -pkeyopt ec_paramgen_curve:P-256'.split(' ');
const SIGNED = '-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE'.split(' ');

/** Makes a private authority in `folder`, and has it sign for the servers and, if need be, for a client. */
export async function makeCertificates(folder: string, setup: TlsSetup): Promise<Certificates> {
  const { names = DEFAULT_NAMES, clientCertificates } = setup;
  const read = (file: string): string => readFileSync(join(folder, file), 'utf8');
  const altNames = names.map((name) => `${isIP(name) ? 'IP' : 'DNS'}:${name}`);
  await issue(folder, 'ca', ['-addext', 'basicConstraints=critical,CA:TRUE']);
  await issue(folder, 'server', [...SIGNED, '-addext', `subjectAltName=${altNames.join(',')}`]);
  if (clientCertificates) await issue(folder, 'client', SIGNED);
  return {
    client: {
      ca: read('ca.crt'),
      ...(clientCertificates && { cert: read('client.crt'), key: read('client.key') }),
    },
    config: {
      'tls-ca-cert-file': join(folder, 'ca.crt'),
      'tls-cert-file': join(folder, 'server.crt'),
      'tls-key-file': join(folder, 'server.key'),
      'tls-auth-clients': clientCertificates ? 'yes' : 'no',
    },
  };
}

async function issue(folder: string, name: string, more: string[]): Promise<void> {
  const files = ['-config', '/dev/null', '-keyout', `${name}.key`, '-out', `${name}.crt`];
  const args = [...NEW_CERTIFICATE, ...files, '-subj', `/CN=slotwise testing ${name}`, ...more];
  try {
    await promisify(execFile)('openssl', args, { cwd: folder });
  } catch (cause) {
    const message = `The tls option needs the openssl program, version 3 or later: ${(cause as Error).message}`;
    throw new SlotwiseError('SERVER_FAILED', message, { outcome: 'not-applied', cause });
  }
}
