import { type Address, parseAddress } from '../base/address';
import { SlotwiseError } from '../base/errors';
import { errorCode } from '../protocol/reader';
import { endpoint, isSlot } from '../topology/cluster-slots';

export interface Redirect {
  kind: 'MOVED' | 'ASK';
  slot: number;
  to: Address;
}

/** A server's error which proves that a command did not run, and that it may succeed later or elsewhere. */
export type RetryableError =
  | Redirect
  /** Its keys are on both sides of a migration. */
  | { kind: 'TRYAGAIN' }
  /** The node cannot serve it now. */
  | { kind: 'unavailable'; mapIsSuspect: boolean };

/** The hooks' word that their command did not run, and needs a slot that is not being migrated. */
export class HalfMigrated extends Error {
  constructor(slot: number) {
    super(`TRYAGAIN Slot ${slot} is being migrated`);
  }
}

const TRY_AGAIN: RetryableError = { kind: 'TRYAGAIN' };
const WAIT: RetryableError = { kind: 'unavailable', mapIsSuspect: false };
const WAIT_AND_REFRESH: RetryableError = { kind: 'unavailable', mapIsSuspect: true };

/** The retry table: every error that gets a write sent again is here. `from` is the node that gave it. */
export function retryableErrorIn(error: Error, from: Address): RetryableError | undefined {
  if (error instanceof SlotwiseError) return undefined;
  const code = errorCode(error);
  switch (code) {
    case 'MOVED':
    case 'ASK':
      return parseRedirect(code, error.message, from);
    case 'TRYAGAIN':
      return TRY_AGAIN;
    case 'LOADING':
    case 'BUSY':
    case 'NOAUTH':
      return WAIT;
    case 'CLUSTERDOWN':
    case 'MASTERDOWN':
    case 'READONLY':
      return WAIT_AND_REFRESH;
    case 'UNBLOCKED':
      // By a demotion, or by a stream that left the node; but an operator's CLIENT UNBLOCK stands.
      return error.message.includes('CLIENT UNBLOCK') ? undefined : WAIT_AND_REFRESH;
    default:
      return undefined;
  }
}

function parseRedirect(kind: 'MOVED' | 'ASK', message: string, from: Address): RetryableError | undefined {
  const [, digits, target] = /^\w+ (\d+) (\S*:\d+)$/.exec(message) ?? [];
  const slot = Number(digits);
  if (target === undefined || !isSlot(slot)) return undefined;
  const { host, port } = parseAddress(target);
  const to = endpoint(host, port, from);
  return to ? { kind, slot, to } : WAIT_AND_REFRESH;
}
