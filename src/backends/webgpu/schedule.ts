import type { DType } from '../../ir/dtype.js';
import type { View } from '../../kernels/schedule.js';
import { pinned } from '../../kernels/sizes/arithmetic.js';
import type { Size } from '../../kernels/sizes/tape.js';
import { asBits } from '../../kernels/views.js';
import { Recorder } from '../compiled/steps.js';
import type { Storage } from './storage.js';
import type { ShaderCall } from './wgsl/module.js';
import { Shader } from './wgsl/shader.js';

export interface Work {
  readonly name: string;
  /** How many workgroups run. */
  readonly groups: number;
  readonly flops?: number;
  /** Set if each position is read before it is written, so that an output may lie where an operand of its layout does. */
  readonly isPointwise?: boolean;
}

/** Lists what kernel recipes ask for. */
export abstract class GpuSchedule extends Recorder<ShaderCall> {
  constructor(
    private readonly storage: Storage,
    /** How many storage buffers one shader may bind. */
    readonly mostPorts: number,
  ) {
    super();
  }

  override bytesFor(dtype: DType, count: Size): number {
    return this.storage.byteLength(dtype, pinned(count));
  }

  override callKey({ body, sizes, groups }: ShaderCall): string {
    return `${body} ${sizes} ${groups}`;
  }

  /** For work that only moves elements, which WGSL can then do for types that it cannot compute with. */
  movable(view: View): View {
    return this.storage.isNativeHalf(view.dtype) ? view : asBits(view);
  }

  launch({ name, groups, flops = 0, isPointwise }: Work, write: (k: Shader) => void): void {
    if (groups === 0) return;
    const k = new Shader(this.storage);
    write(k);
    const { ports, sizes, mayFail, touches } = k;
    const [shared, body] = [[...k.shared].join('\n'), k.lines.join('\n')];
    this.record({
      call: { name, shared, body, ports, sizes, groups, mayFail, flops },
      touches,
      isPointwise,
    });
  }
}
