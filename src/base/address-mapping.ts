import { type Address, formatAddress, isPort, withoutBrackets } from './address';
import { SlotwiseError } from './errors';

/** Turns an address that a server announces into the one to dial. Nothing leaves it as it is. */
export type MapAddress = (announced: {
  host: string;
  port: number;
}) => { host: string; port: number | string } | undefined;

/** Applies the user's function, and checks what it gives. */
export function mapped(map: MapAddress, announced: Address): Address {
  const { host, port } = announced;
  let cause: unknown;
  try {
    const result = map({ host, port }) ?? announced;
    if (typeof result.host === 'string' && result.host !== '' && isPort(Number(result.port))) {
      return { host: withoutBrackets(result.host), port: Number(result.port), announcedHost: host };
    }
  } catch (error) {
    cause = error;
  }
  const node = formatAddress(announced);
  const what =
    cause instanceof Error ? `failed: ${cause.message}` : 'must give { host, port }, and not a promise';
  throw new SlotwiseError('UNREACHABLE', `For ${node}, mapAddress ${what}.`, {
    outcome: 'not-applied',
    node,
    cause,
  });
}
