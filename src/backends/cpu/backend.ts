/** What `native` and `wasm` are, above their devices. */

import { byteLength, type DType } from '../../ir/dtype.js';
import type { Graph, Op } from '../../ir/graph.js';
import { type Dims, sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { bytesOf, tensorOfBytes } from '../../ir/tensor-tools.js';
import {
  type Backend,
  type BackendName,
  type Segment,
  storageOf,
  type Variable,
  type VariablePorts,
} from '../../runtime/backend.js';
import { type Allocation, actionsIn } from '../compiled/actions.js';
import { ConstantPool } from '../compiled/constant-pool.js';
import { Arena, type MemoryPlan } from '../compiled/memory.js';
import { type Binding, CompiledSegment, type Runner } from '../compiled/segment.js';
import { CONSTANT } from '../compiled/steps.js';
import { TraceCache } from '../compiled/trace-cache.js';
import type { Trace } from '../compiled/tracer.js';
import { type Address, BLOCK_ALIGNMENT, type Device, type MemoryBlock } from './device.js';
import { CPU_KERNELS } from './kernels.js';
import { CpuRunner, WorkingMemory } from './runner.js';
import { CpuSchedule, type KernelCall } from './schedule.js';
import { computeConstants } from './set-up.js';

/** It has a block to itself, unless it is given a place in one. */
export class BlockVariable implements Variable, Address {
  constructor(
    private readonly device: Device,
    readonly type: DType,
    readonly dims: Dims,
    readonly block: MemoryBlock = device.allocate(byteLength(type, sizeOf(dims))),
    readonly byteOffset = 0,
  ) {}

  #bytes(): Uint8Array {
    return this.device.bytes(this.block, this.byteOffset, byteLength(this.type, sizeOf(this.dims)));
  }

  read(): Tensor {
    return tensorOfBytes(this.type, this.#bytes(), this.dims);
  }

  write(data: Tensor): void {
    this.#bytes().set(bytesOf(data));
  }
}

export class CpuBackend implements Backend {
  readonly runsSynchronously = true;
  readonly subgraphBackend = this;
  readonly compilesKernels = true;
  readonly bindsSizes = true;
  readonly #constants: ConstantPool<MemoryBlock>;
  readonly #variables = new Set<BlockVariable>();
  readonly #traces = new TraceCache();
  readonly #working: WorkingMemory;

  constructor(
    readonly name: BackendName,
    readonly device: Device,
    private readonly without: ReadonlySet<string>,
  ) {
    this.#constants = new ConstantPool((block) => device.free(block));
    this.#working = new WorkingMemory(device);
  }

  get threads(): number {
    return this.device.threads;
  }

  get threadsReason(): string | undefined {
    return this.device.threadsReason;
  }

  hasKernel(op: Op, inputs: Op['inputs']): boolean {
    return CPU_KERNELS.runs(op, inputs);
  }

  createVariable(initial: Tensor): Variable {
    const variable = new BlockVariable(this.device, initial.type, initial.dims);
    variable.write(initial);
    this.#variables.add(variable);
    return variable;
  }

  freeVariable(variable: Variable): void {
    if (this.#variables.delete(variable as BlockVariable)) this.device.free((variable as BlockVariable).block);
  }

  compile(graph: Graph, ports: VariablePorts): Segment {
    const { device, without } = this;
    return new CompiledSegment<KernelCall, CpuSchedule>(graph, ports, {
      kernels: CPU_KERNELS,
      constants: this.#constants,
      traces: this.#traces,
      without,
      takesUnknowns: !without.has('open-sizes'),
      newSchedule: () => new CpuSchedule(device.target, device.threads, without),
      load: (trace, memory, sample) => this.#load(trace, memory, sample),
    });
  }

  #addressOf(allocation: Allocation): Address | undefined {
    const { variable, level } = allocation;
    if (variable) return storageOf(variable) as BlockVariable;
    const block = level === CONSTANT ? this.#constants.blockOf(allocation) : undefined;
    return block && { block, byteOffset: 0 };
  }

  #load(trace: Trace<KernelCall>, memory: MemoryPlan, sample: Binding): Runner {
    const { device } = this;
    // Shapes that need too much are refused before any constant is computed.
    memory.layOut(sample.numbers, BLOCK_ALIGNMENT, new Arena());
    // All at once, so that they share one module, or one run of pages.
    device.compile(
      [...trace.setUp, ...actionsIn(trace.everyRun)].flatMap(({ step }) => (step.fallback ? [] : step.call)),
    );
    const setUp = this.#constants.setUpFor(memory.constants, trace.setUp);
    if (setUp.missing.size > 0) computeConstants(device, this.#constants, setUp, sample);
    return new CpuRunner(
      device,
      trace,
      memory,
      this.#working,
      (allocation) => this.#addressOf(allocation),
      sample.numbers.length,
    );
  }

  dispose(): void {
    this.#working.dispose();
    this.#constants.dispose();
    for (const variable of this.#variables) this.freeVariable(variable);
  }
}
