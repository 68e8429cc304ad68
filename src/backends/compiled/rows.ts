/** How a loop gets at the rows of its stacks. Where the device has addresses, kernels use a row where it lies. */
import type { Op } from '../../ir/graph.js';
import { along } from '../../kernels/axes.js';
import type { OpenView } from '../../kernels/schedule.js';
import { bytesIn, isEqual, minus, productOf } from '../../kernels/sizes/arithmetic.js';
import { type Allocation, layoutOf, type Region, type Statement } from './actions.js';
import type { Emitter } from './emitter.js';
import { isFree, isWhole } from './in-place.js';
import { EVERY_RUN, type Recorder } from './steps.js';

const backwards = (stack: OpenView): OpenView => along(stack, 0, minus(stack.dims[0], 1), stack.dims[0], -1);

export class Rows<Call, S extends Recorder<Call>> {
  readonly #areInPlace: boolean;

  constructor(
    private readonly emitter: Emitter<Call, S>,
    without: ReadonlySet<string>,
  ) {
    this.#areInPlace = emitter.canLocateRows && !without.has('in-place');
  }

  /** The slice at an index, as a view. It gives nothing unless a loop changes the index and leaves the stack as it is. */
  read(stack: Region, axis: number, index: Region, op: Op): Region | undefined {
    const { level } = index;
    if (!this.#areInPlace || level <= Math.max(stack.level, EVERY_RUN) || index.layout.dims.length > 0)
      return undefined;
    const lower = (s: S, [from, at]: readonly OpenView[]) => [s.locateRow?.(from, axis, at, 'read') as OpenView];
    const [address] = this.emitter.emit({ key: `read row ${axis}`, level, lower }, [stack, index], [op]);
    const { dtype, dims, strides } = stack.layout;
    const layout = layoutOf({ dtype, offset: 0, dims: dims.toSpliced(axis, 1), strides: strides.toSpliced(axis, 1) });
    return { allocation: this.#rowAt(address, layout), layout, level };
  }

  /** Puts what a trip has computed into its row of a stack. */
  write(row: Region, stack: Region, counter: Region, isReversed: boolean, loop: Op): void {
    const { emitter } = this;
    const { level } = counter;
    const operands = [{ ...stack, level }, counter];
    const inOrder = (view: OpenView) => (isReversed ? backwards(view) : view);
    if (!this.#mayMove(row, level)) {
      const lower = (s: S, [from, to, at]: readonly OpenView[]) => {
        s.storeRow(from, inOrder(to), at);
        return [];
      };
      emitter.emit({ key: `store row ${isReversed}`, level, lower }, [row, ...operands], [loop]);
      return;
    }
    const lower = (s: S, [to, at]: readonly OpenView[]) => [s.locateRow?.(inOrder(to), 0, at, 'write') as OpenView];
    const [address] = emitter.emit({ key: `write row ${isReversed}`, level, lower }, operands, [loop]);
    // The trip's kernels are listed already, and they need the address.
    const trip = emitter.statements[level];
    trip.unshift(trip.pop() as Statement<Call>);
    row.allocation.alias = this.#rowAt(address, row.layout);
  }

  /** Whether a row can be computed right into its stack. An inner loop's flag cannot: its jump has a fixed address. */
  #mayMove({ allocation, layout }: Region, level: number): boolean {
    const count = productOf(layout.dims);
    const fillsItsMemory = isWhole(layout, count) && isEqual(allocation.bytes, bytesIn(layout.dtype, count));
    return this.#areInPlace && layout.dtype !== 'bool' && isFree(allocation, level) && fillsItsMemory;
  }

  #rowAt(address: Region, { dtype, dims }: Region['layout']): Allocation {
    const { allocation } = this.emitter.allocate(dtype, dims, address.level);
    allocation.addressIn = address.allocation;
    return allocation;
  }
}
