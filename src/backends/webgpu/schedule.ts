import type { DType } from '../../ir/dtype.js';
import { Lowering } from '../../kernels/language/lower.js';
import type { View } from '../../kernels/schedule.js';
import { pinned } from '../../kernels/sizes/arithmetic.js';
import type { Size } from '../../kernels/sizes/tape.js';
import type { Loop } from '../../kernels/template/loop.js';
import { asBits } from '../../kernels/views.js';
import { type Buffer, Recorder } from '../compiled/steps.js';
import type { GpuLowering } from './language/builder.js';
import { GPU_ARITHMETIC, type GpuProgram } from './language/program.js';
import { Shader } from './language/shader.js';
import type { Storage } from './storage.js';
import { printWgsl } from './wgsl.js';

/** A launch whose memory has no place yet. */
export interface ShaderCall {
  /** For profiles. */
  readonly name: string;
  readonly program: GpuProgram;
  /** One for each of its ports. */
  readonly buffers: readonly Buffer[];
  readonly groups: number;
  readonly flops: number;
}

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

  abstract runLoop(loop: Loop): void;

  override bytesFor(dtype: DType, count: Size): number {
    return this.storage.byteLength(dtype, pinned(count));
  }

  override callKey({ program, groups }: ShaderCall): string {
    return `${printWgsl(program, [...program.ports.keys()])} ${program.sizes} ${groups}`;
  }

  /** For work that only moves elements, which a GPU can then do for types that it cannot compute with. */
  movable(view: View): View {
    return this.storage.isNativeHalf(view.dtype) ? view : asBits(view);
  }

  launch({ name, groups, flops = 0, isPointwise }: Work, write: (k: Shader) => void): void {
    if (groups === 0) return;
    const code: GpuLowering = new Lowering(GPU_ARITHMETIC);
    let k!: Shader;
    const body = code.block(() => {
      k = new Shader(code, this.storage);
      write(k);
    });
    const { ports, arrays, sizes, mayFail, touches } = k;
    const program = { ports: [...ports.values()], arrays, sizes, mayFail, body };
    this.record({ call: { name, program, buffers: [...ports.keys()], groups, flops }, touches, isPointwise });
  }
}
