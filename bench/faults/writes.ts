export const WRITES_PER_SECOND = 1000;
export const BURST = 4;
export const LISTS = 288;

/** Milliseconds on the system's monotonic clock, which all processes share. */
export const now = (): number => Number(process.hrtime.bigint()) / 1e6;

export const prefixOf = (client: string): string => `list:${client}`;

/** The tag puts every client's nth list in the same slot, so that a fault falls on all alike. */
export const keyOf = (client: string, list: number): string => `${prefixOf(client)}:{${list}}`;

/** One `RPUSH` of `number`, as its client saw it. Once settled, it has a reply or an error. */
export interface Write {
  readonly list: number;
  readonly number: number;
  readonly issuedAt: number;
  readonly settledAt?: number;
  readonly reply?: unknown;
  readonly error?: { readonly message: string; readonly outcome: string | undefined };
}

/** The writes that were issued or settled since the last such message. */
export interface News {
  readonly writes: Write[];
  /** Set once the load has stopped and every call has settled. */
  readonly drained: boolean;
}
