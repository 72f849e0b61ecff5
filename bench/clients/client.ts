/** One command of a pipeline: a `SET` where it has a value, otherwise a `GET`. */
export interface Step {
  readonly key: string;
  readonly value: string | undefined;
}

/** A hash as its client hands it over. Converting one shape to the other would be charged to that client. */
export type Hash = Record<string, string> | { field: unknown; value: unknown }[];

/** What the workloads ask of a connected client. Batches span all slots and answer in the order given. */
export interface Client {
  /** Any command on one key. */
  call(command: string, key: string, ...args: string[]): Promise<unknown>;
  get(key: string): Promise<unknown>;
  set(key: string, value: string): Promise<unknown>;
  rpush(key: string, item: string): Promise<unknown>;
  hgetall(key: string): Promise<Hash>;
  mget(keys: string[]): Promise<unknown[]>;
  mset(entries: Record<string, string>): Promise<unknown>;
  pipeline(steps: Step[]): Promise<unknown[]>;
  close(): unknown;
}

export function parseSeed(seed: string): { host: string; port: number } {
  const { hostname, port } = new URL(`redis://${seed}`);
  return { host: hostname, port: Number(port) };
}
