import { isIP } from 'node:net';
import { type Address, isPort, parseAddress } from '../base/address';

/** A node that holds data or may hold some. */
export interface RosterEntry {
  id: string;
  address: Address;
  isPrimary: boolean;
}

/**
 * Reads `CLUSTER NODES`, which unlike the slot map lists a primary that is importing its first slot.
 * A failed node counts only while it has slots. `byName` prefers announced host names to IP addresses.
 */
export function parseRoster(text: string, byName: boolean): RosterEntry[] {
  return text.split('\n').flatMap((line): RosterEntry[] => {
    const [id = '', endpoints = '', flagList = '', ...rest] = line.trim().split(' ');
    const flags = flagList.split(',');
    const [ports = '', hostname] = endpoints.split(',');
    const { host, port } = parseAddress(ports.replace(/@.*/, ''));
    const hasSlots = rest.length > 5;
    const isAbsent = flags.some((flag) => ['fail', 'fail?', 'handshake', 'noaddr'].includes(flag));
    if (!hasSlots && (isAbsent || !isPort(port))) return [];
    const useName = hostname && (byName || !isIP(host));
    return [{ id, address: { host: useName ? hostname : host, port }, isPrimary: flags.includes('master') }];
  });
}
