import { readdirSync, readFileSync, readlinkSync } from 'node:fs';

export interface Ports {
  readonly from: number;
  readonly to: number;
}

/** Which of these processes dialled a loopback connection. Only Linux tells; elsewhere it is none. */
export function findDialler<T extends { pid: number }>(ports: Ports, processes: Iterable<T>): T | undefined {
  const inode = inodeOf(ports);
  return inode ? Array.from(processes).find(({ pid }) => holds(pid, `socket:[${inode}]`)) : undefined;
}

function inodeOf({ from, to }: Ports): string | undefined {
  const address = (port: number): string => `\\w+:${port.toString(16).padStart(4, '0')}`;
  const row = new RegExp(`: ${address(from)} ${address(to)}(?: +\\S+){6} +([1-9]\\d*)`, 'i');
  return unlessGone(() => readFileSync('/proc/net/tcp', 'latin1'))?.match(row)?.[1];
}

function holds(pid: number, file: string): boolean {
  const folder = `/proc/${pid}/fd`;
  const descriptors = unlessGone(() => readdirSync(folder)) ?? [];
  return descriptors.some((fd) => unlessGone(() => readlinkSync(`${folder}/${fd}`)) === file);
}

function unlessGone<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
