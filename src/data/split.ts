/** Choosing the rows to hold out, in one pass and without holding any. */
import { Random } from '../ir/random.js';

/**
 * `sizes` has the rows of each group. Gives a function to call for each row in turn with its group, which says whether
 * it is held out. Each group gives its share, but never its last row.
 */
export function holdOut<Group>(
  sizes: ReadonlyMap<Group, number>,
  share: number,
  seed: number,
): (group: Group) => boolean {
  const quotas = new Map<Group, { left: number; wanted: number }>();
  let seen = 0;
  let given = 0;
  for (const [group, size] of sizes) {
    seen += size;
    // What rounding takes from one group, the next makes up for.
    const wanted = Math.max(Math.min(Math.round(seen * share) - given, Math.ceil(size * share), size - 1), 0);
    quotas.set(group, { left: size, wanted });
    given += wanted;
  }
  const random = new Random(seed);
  return (group) => {
    const quota = quotas.get(group);
    if (!quota || random.below(quota.left--) >= quota.wanted) return false;
    quota.wanted--;
    return true;
  };
}
