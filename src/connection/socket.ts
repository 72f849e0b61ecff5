import net from 'node:net';
import tls from 'node:tls';
import type { Address } from '../base/address';
import type { ConnectionSettings } from './settings';

export interface ChunkReader {
  /** Returns whether it is done with every chunk so far, so that their memory can take the next. */
  onChunk(chunk: Buffer): boolean;
}

const FIRST_SLAB = 16 * 1024;
const LARGEST_SLAB = 256 * 1024;
const SMALLEST_READ = 4096;
const KEEP_ALIVE_MS = 15_000;

/** Dials a node. Reads skip the stream machinery and land in a slab, which grows with the traffic. */
export function openSocket(address: Address, settings: ConnectionSettings, reader: ChunkReader): net.Socket {
  let slab = Buffer.allocUnsafeSlow(FIRST_SLAB);
  let free = slab;
  const onread: net.OnReadOpts = {
    buffer: () => free,
    callback: (size) => {
      const done = reader.onChunk(free.subarray(0, size));
      free = done ? slab : free.subarray(size);
      if (free.length < SMALLEST_READ || (size === slab.length && size < LARGEST_SLAB)) {
        slab = Buffer.allocUnsafeSlow(Math.min(slab.length * 4, LARGEST_SLAB));
        free = slab;
      }
      return true;
    },
  };
  const { host, port } = address;
  const options = { host, port, onread };
  const socket = settings.tls
    ? tls.connect({ ...(net.isIP(host) ? {} : { servername: host }), ...settings.tls(), ...options })
    : net.connect(options);
  return socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
}

/** Closes with a reset, which Node offers only without TLS. */
export function resetSocket(socket: net.Socket): void {
  if (!(socket instanceof tls.TLSSocket)) socket.resetAndDestroy();
}

/** When every address of a name fails, Node gives an `AggregateError` with no message of its own. */
export function describeFailure(error: Error): string {
  return error instanceof AggregateError
    ? error.errors.map(describeFailure).join(', ')
    : error.message.trim();
}
