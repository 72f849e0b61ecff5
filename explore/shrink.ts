import { keepOnly, type Plan, partsOf } from './plan';

/**
 * Leaves out faults and clients for as long as the breach still shows, large groups first. Each try is a
 * run, so it stops at `isOutOfTime`. Timing is not replayed: a part may stay because a try missed by chance.
 */
export async function shrink(
  plan: Plan,
  stillBreaches: (plan: Plan) => Promise<boolean>,
  isOutOfTime: () => boolean,
): Promise<Plan> {
  let smallest = plan;
  for (let size = Math.ceil(partsOf(plan).length / 3); size > 0; size = Math.floor(size / 2)) {
    for (let untried = partsOf(smallest); untried.length > 0 && !isOutOfTime(); ) {
      const group = untried.splice(0, size);
      const candidate = keepOnly(
        smallest,
        partsOf(smallest).filter((id) => !group.includes(id)),
      );
      if (candidate.clients.length > 0 && (await stillBreaches(candidate))) smallest = candidate;
      untried = untried.filter((id) => partsOf(smallest).includes(id));
    }
  }
  return smallest;
}
