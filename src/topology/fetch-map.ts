import { SlotwiseError } from '../base/errors';
import type { Node } from '../nodes/node';
import { parseSlotMap, type SlotRange, standaloneMap } from './slot-map';

/** Asks one node for the slot map, or throws why it has none to give. */
export async function fetchMap(node: Node): Promise<SlotRange[]> {
  let ranges: SlotRange[];
  try {
    ranges = parseSlotMap(await node.ask('CLUSTER', 'SLOTS'), node.address);
  } catch (error) {
    if (!(error instanceof SlotwiseError)) {
      throw noMap(node, `sent a slot map that cannot be read: ${(error as Error).message}`, 'PROTOCOL');
    }
    if (error.message.includes('cluster support disabled')) return standaloneMap(node.address);
    throw error.command ? noMap(node, `refused CLUSTER SLOTS: ${error.message}`, error.code) : error;
  }
  if (ranges.length === 0) throw noMap(node, 'serves no slots: it is not part of a cluster yet');
  if (!ranges.some(({ primary }) => primary.address))
    throw noMap(node, 'announces no address for any primary');
  return ranges;
}

export function noMap(node: Node, reason: string, code = 'CLUSTERDOWN'): SlotwiseError {
  return new SlotwiseError(code, `${node.label} ${reason}.`, { outcome: 'not-applied', node: node.label });
}
