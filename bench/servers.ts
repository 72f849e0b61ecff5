/** What the benchmark needs of a running cluster. */
export interface Servers {
  readonly seeds: string[];
  readonly nodes: readonly { call(command: string, ...args: string[]): Promise<unknown> }[];
}

export interface ServerTotals {
  readonly cpuUs: number;
  /** Keys found by reads, plus keys written; or the calls of one command, from scripts too. */
  readonly keys: number;
}

/** Each server's `INFO`, by field. */
async function readInfo(servers: Servers): Promise<Map<string, string>[]> {
  const texts = await Promise.all(servers.nodes.map((node) => node.call('INFO', 'all')));
  return texts.map(
    (text) =>
      new Map(
        String(text)
          .split('\r\n')
          .map((line) => line.split(':', 2) as [string, string]),
      ),
  );
}

export async function readTotals(servers: Servers, command?: string): Promise<ServerTotals> {
  const infos = await readInfo(servers);
  // A command's line starts with `calls=`, and is absent until its first call.
  const read = (text = '0'): number => Number.parseFloat(text.replace('calls=', ''));
  const sum = (field: string): number => infos.reduce((total, info) => total + read(info.get(field)), 0);
  return {
    cpuUs: (sum('used_cpu_user') + sum('used_cpu_sys')) * 1e6,
    keys: command ? sum(`cmdstat_${command}`) : sum('keyspace_hits') + sum('rdb_changes_since_last_save'),
  };
}

export async function readVersion(servers: Servers): Promise<string> {
  const [info] = await readInfo(servers);
  const valkey = info?.get('valkey_version');
  return valkey ? `Valkey ${valkey}` : `Redis ${info?.get('redis_version')}`;
}
