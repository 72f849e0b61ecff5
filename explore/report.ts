import type { Breach, History } from './history';
import type { ClientPlan, Fault, Plan } from './plan';

const EXAMPLES = 2;

const seconds = (ms: number): string => `${(ms / 1000).toFixed(1)} s`;

const line = (...traits: (string | false)[]): string => `  ${traits.filter(Boolean).join(', ')}`;

function describeClient({ id, habit, tags, startMs, timeoutMs, failFast, host }: ClientPlan): string {
  return line(
    `${id}  ${habit}`,
    tags.length === 1 ? `only {${tags[0]}}` : 'all tags',
    startMs > 0 ? `cold at ${seconds(startMs)}` : 'warm',
    `timeoutMs ${timeoutMs}`,
    failFast && 'failFast',
    host !== 'plain' && host,
  );
}

function describeFault({ id, kind, atMs, forMs, tag, node, client }: Fault): string {
  return `  ${id}  at ${seconds(atMs)} for ${seconds(forMs)}: ${kind}, ${client ?? node} on {${tag}}`;
}

export function describePlan(plan: Plan): string {
  const { server, roundTripMs, fullCoverage, viaEndpoints, clients, faults } = plan;
  const setting = line(
    server,
    `round trip ${roundTripMs} ms`,
    fullCoverage && 'full coverage required',
    viaEndpoints && 'one address for each shard',
  );
  return [setting, ...clients.map(describeClient), ...faults.map(describeFault)].join('\n');
}

/** The first few breaches of each check. */
export function describeBreaches(breaches: Breach[], { start }: History): string {
  return [...new Set(breaches.map(({ check }) => check))]
    .flatMap((check) => {
      const found = breaches.filter((breach) => breach.check === check);
      return [
        `  Promise ${found[0]?.promise}: ${check} (${found.length})`,
        ...found.slice(0, EXAMPLES).map(({ at, detail }) => `    at ${seconds(at - start)}: ${detail}`),
      ];
    })
    .join('\n');
}
