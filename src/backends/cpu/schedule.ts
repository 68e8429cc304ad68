import {
  type Arguments,
  flattenArguments,
  type Kernel,
  PointerParameter,
  type Target,
} from '../../kernels/language/index.js';
import { copy } from '../../kernels/loops/index.js';
import type { Schedule, View, Work } from '../../kernels/schedule.js';
import { Recorder } from '../compiled/steps.js';

/** A launch whose memory has no place yet. */
export interface KernelCall extends Work {
  readonly kernel: Kernel;
  readonly args: readonly (number | bigint | View)[];
}

/** Lists what kernel recipes ask for. */
export class CpuSchedule extends Recorder<KernelCall> implements Schedule {
  constructor(
    readonly target: Target,
    readonly threads: number,
    readonly without: ReadonlySet<string>,
  ) {
    super();
  }

  override copy(from: View, to: View): void {
    copy(this, from, to);
  }

  launch<S>(kernel: Kernel<S>, args: Arguments<S, View>, work: Work): void {
    const flat = flattenArguments<View>(kernel, args);
    const touches = flat.flatMap(({ parameter, value }) =>
      parameter instanceof PointerParameter ? [{ view: value as View, access: parameter.access }] : [],
    );
    const call = { ...work, kernel, args: flat.map(({ value }) => value) };
    this.record({ call, touches, ops: this.ops, isPointwise: work.isPointwise });
  }
}
