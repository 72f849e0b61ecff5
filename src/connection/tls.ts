import { isIP } from 'node:net';
import { type ConnectionOptions, checkServerIdentity, createSecureContext } from 'node:tls';
import type { Address } from '../base/address';
import { invalidArgument, type SlotwiseError } from '../base/errors';

/** Gives the TLS options for each node. The caller's own come last, and so have the last word. */
export function tlsFor(
  given: ConnectionOptions,
  seeds: readonly Address[],
): (node: Address) => ConnectionOptions {
  const options = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
  const secureContext = given.secureContext ?? contextOf(given);
  const seedNames = seeds.map(({ host }) => host).filter((host) => !isIP(host));
  return ({ host, announcedHost }) => {
    // Managed services announce their nodes by addresses that their certificates do not hold.
    const names = [announcedHost ?? host, host, ...seedNames];
    const matchAny: typeof checkServerIdentity = (_, certificate) => {
      const errors = names.map((name) => checkServerIdentity(name, certificate));
      return errors.includes(undefined) ? undefined : errors[0];
    };
    const servername = names.find((name) => !isIP(name));
    return {
      ...(given.servername ? {} : { servername, checkServerIdentity: matchAny }),
      ...options,
      secureContext,
    };
  };
}

function contextOf(options: ConnectionOptions): ReturnType<typeof createSecureContext> {
  // Node takes a file's name for a certificate without complaint, and then trusts nothing.
  const isPath = (item: unknown): boolean => typeof item === 'string' && !item.includes('-----BEGIN');
  const misread = (['ca', 'cert', 'key'] as const).find((name) => [options[name]].flat().some(isPath));
  if (misread) throw unusable(`tls.${misread} takes the contents of a PEM file, not its name`);
  try {
    return createSecureContext(options);
  } catch (error) {
    throw unusable((error as Error).message);
  }
}

function unusable(reason: string): SlotwiseError {
  return invalidArgument(`The TLS options cannot be used: ${reason}.`);
}
