import type { OpenView } from '../../kernels/schedule.js';
import { isEqual, productOf } from '../../kernels/sizes/arithmetic.js';
import type { Size } from '../../kernels/sizes/tape.js';
import { isDense } from '../../kernels/views.js';
import { type Allocation, actionsIn, allocationOf, type Region, type Statement } from './actions.js';

export interface Store {
  readonly from: Region;
  readonly to: Region;
}

export const isWhole = (view: Omit<OpenView, 'buffer'>, size: Size): boolean =>
  isEqual(view.offset, 0) && isEqual(productOf(view.dims), size) && isDense(view);

/** Whether memory that is computed at this level may still be given another place. */
export const isFree = ({ level, variable, alias, addressIn }: Allocation, wanted: number): boolean =>
  level === wanted && !variable && !alias && !addressIn;

/** Whether a statement reads each element of one allocation before it writes the same element of the other. */
function mayOverwrite(statement: Statement<unknown>, { from, to }: Store): boolean {
  if ('body' in statement || !statement.step.isPointwise) return false;
  return statement.step.touches.every(({ view }) => {
    const allocation = allocationOf(statement, view);
    return (allocation !== from.allocation && allocation !== to.allocation) || isWhole(view, productOf(to.layout.dims));
  });
}

/** Gives the stores that still need a copy after the statements. Those run at `level`. */
export function storeInPlace(
  statements: readonly Statement<unknown>[],
  level: number,
  stores: readonly Store[],
): Store[] {
  if (stores.length === 0) return [];
  const firstWrite = new Map<Allocation, number>();
  const lastRead = new Map<Allocation, number>();
  statements.forEach((statement, time) => {
    for (const action of 'body' in statement ? actionsIn(statement.body) : [statement]) {
      for (const { view, access } of action.step.touches) {
        const allocation = allocationOf(action, view);
        if (access !== 'write') lastRead.set(allocation, time);
        if (access !== 'read' && !firstWrite.has(allocation)) firstWrite.set(allocation, time);
      }
    }
  });
  return stores.filter((store) => {
    const source = store.from.allocation;
    const target = store.to.allocation;
    const written = firstWrite.get(source);
    const read = lastRead.get(target) ?? -1;
    if (written === undefined || !isFree(source, level) || !isWhole(store.from.layout, productOf(store.to.layout.dims)))
      return true;
    if (!isEqual(source.bytes, target.bytes)) return true;
    if (read > written || (read === written && !mayOverwrite(statements[written], store))) return true;
    source.alias = target;
    return false;
  });
}
