import type { Address } from '../base/address';
import type { Lease } from '../nodes/lease';
import type { BlockingCall } from './blocking';
import type { Request } from './request';
import type { Session } from './session';

/** Where a request goes, and on what kind of connection. */
export type Route = SharedRoute | BlockingCall | SessionRoute | LeaseRoute | Placeholder;

export interface RouteBase {
  /** Whether it keeps its place among the requests for its slot. */
  readonly keepsOrder: boolean;
  /** Set if it is for this node, whoever owns its slot. */
  readonly address?: Address | undefined;
}

/** On the shared connection of its slot's primary, of a replica, or of a named node. */
interface SharedRoute extends RouteBase {
  readonly kind: 'slot' | 'replica' | 'node';
}

/** On its caller's own connections. */
interface SessionRoute extends RouteBase {
  readonly kind: 'session';
  readonly session: Session;
}

/** On this very connection, once. Whatever comes back is its answer. */
export interface LeaseRoute extends RouteBase {
  readonly kind: 'lease';
  readonly lease: Lease;
  /** Set if the answer was one after which another route would have been tried again. */
  wasRefused: boolean;
}

/** Nowhere yet. It keeps a call's place on its keys until that can be planned. */
export interface Placeholder extends RouteBase {
  readonly kind: 'placeholder';
  /** Never rejects. */
  ready(): Promise<unknown>;
  /** The request to send in its place, or nothing if the call is answered in another way. */
  plan(): Request | undefined;
}

export const TO_PRIMARY: Route = { kind: 'slot', keepsOrder: true, address: undefined };
export const TO_REPLICA: Route = { kind: 'replica', keepsOrder: false, address: undefined };

/** With no address: its slot's primary in no order, or any primary if it has no slot. */
export function toNode(address: Address | undefined): Route {
  return { kind: 'node', keepsOrder: false, address };
}

export function onLease(lease: Lease): LeaseRoute {
  return { kind: 'lease', keepsOrder: false, address: lease.node.address, lease, wasRefused: false };
}

/** Its slot's primary, with no place in the slot's order. */
export const ANY_ORDER = toNode(undefined);
