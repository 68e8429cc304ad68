import {
  type Arguments,
  flattenArguments,
  type Kernel,
  PointerParameter,
  type Target,
} from '../../kernels/language/index.js';
import { copy } from '../../kernels/loops/index.js';
import { locateRow, storeRow } from '../../kernels/rows.js';
import type { OpenView, Schedule, Work } from '../../kernels/schedule.js';
import { type Size, Unknown } from '../../kernels/sizes/tape.js';
import { Recorder } from '../compiled/steps.js';

/** A launch whose memory has no place yet. */
export interface KernelCall extends Work {
  readonly kernel: Kernel;
  readonly args: readonly (Size | bigint | OpenView)[];
}

export const isView = (arg: KernelCall['args'][number]): arg is OpenView => typeof arg === 'object' && 'buffer' in arg;

/** Lists what kernel recipes ask for. */
export class CpuSchedule extends Recorder<KernelCall> implements Schedule {
  constructor(
    readonly target: Target,
    readonly threads: number,
    readonly without: ReadonlySet<string>,
  ) {
    super();
  }

  override copy(from: OpenView, to: OpenView): void {
    copy(this, from, to);
  }

  override storeRow(row: OpenView, stack: OpenView, position: OpenView): void {
    storeRow(this, row, stack, position);
  }

  override locateRow(stack: OpenView, axis: number, index: OpenView, access: 'read' | 'write'): OpenView {
    return locateRow(this, stack, axis, index, access);
  }

  override callKey({ kernel, args, count }: KernelCall): string {
    return `${kernel.key} ${count} ${args.filter((arg) => !isView(arg))}`;
  }

  launch<S>(kernel: Kernel<S>, args: Arguments<S, OpenView>, work: Work): void {
    const flat = flattenArguments<OpenView>(kernel, args);
    const touches = flat.flatMap(({ parameter, value }) =>
      parameter instanceof PointerParameter ? [{ view: value as OpenView, access: parameter.access }] : [],
    );
    const call = { ...work, kernel, args: flat.map(({ value }) => value) };
    const sizes = [call.count, ...call.args.map((arg) => (isView(arg) ? arg.offset : arg))];
    this.record({
      call,
      touches,
      isPointwise: work.isPointwise,
      isOpen: sizes.some((size) => size instanceof Unknown),
    });
  }
}
