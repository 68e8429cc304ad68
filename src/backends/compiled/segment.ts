/**
 * What the segments of all compiled backends share. Tasks are planned once. A trace of them is recorded for the first run,
 * and again only for one that fails the guards of all earlier traces.
 */
import type { Graph } from '../../ir/graph.js';
import type { Tensor } from '../../ir/tensor.js';
import {
  isState,
  type KernelTiming,
  type Segment,
  type State,
  type Variable,
  type VariablePorts,
} from '../../runtime/backend.js';
import type { Sizes } from '../../runtime/sizes/sizes.js';
import { actionsIn } from './actions.js';
import type { ConstantPool } from './constant-pool.js';
import { Emitter } from './emitter.js';
import { MemoryPlan } from './memory.js';
import { OpenSizes } from './open-sizes.js';
import type { KernelRegistry } from './registry.js';
import type { Recorder } from './steps.js';
import { type TaskList, TaskPlanner } from './tasks.js';
import type { TraceCache } from './trace-cache.js';
import { type ConstantRegions, type Trace, Tracer } from './tracer.js';

/** A trace with the numbers of one run. The same object comes again while the sizes and the states' memory stay. */
export interface Binding {
  readonly sizes: Sizes;
  /** What the trace's tape gives. */
  readonly numbers: Float64Array;
  /** Where the segment's states lie. */
  readonly storages: readonly Variable[];
}

/** A trace on a device. */
export interface Runner {
  /** What its latest run needed. */
  readonly arenaBytes: number;
  run(
    binding: Binding,
    inputs: readonly Tensor[],
    mayWait: boolean,
    timings?: KernelTiming[],
  ): Tensor[] | Promise<Tensor[]>;
  dispose(): void;
}

/** A device's part in a segment. */
export interface SegmentDevice<Call, S> {
  readonly kernels: KernelRegistry<S>;
  readonly constants: Pick<ConstantPool<unknown>, 'lease'>;
  readonly traces: TraceCache;
  readonly without: ReadonlySet<string>;
  /** Whether its recipes take unknowns. If not, each trace serves one set of sizes. */
  readonly takesUnknowns: boolean;
  newSchedule(): S;
  /** The constants are leased by then. `sample` is the run that the trace was recorded on. */
  load(trace: Trace<Call>, memory: MemoryPlan, sample: Binding): Runner;
}

interface Loaded {
  readonly open: OpenSizes;
  readonly runner: Runner;
  readonly heldBytes: number;
  readonly isInUse: boolean;
  dispose(): void;
}

/** An action with its allocations, its launch and its share of the templates. Measured on transformers. */
const BYTES_OF_AN_ACTION = 2048;
const LEAST_TRACE_BYTES = 32 * 1024;

export class CompiledSegment<Call, S extends Recorder<Call>> implements Segment {
  readonly ownsResults = true;
  readonly #tasks: TaskList<S>;
  readonly #states: readonly State[];
  readonly #constants: ConstantRegions = new Map();
  /** The one that served last comes first. */
  #traces: Loaded[] = [];
  #latest: Binding | undefined;

  constructor(
    graph: Graph,
    private readonly ports: VariablePorts,
    private readonly device: SegmentDevice<Call, S>,
  ) {
    this.#tasks = new TaskPlanner(device.kernels, device.without).plan(graph);
    this.#states = [...new Set([...ports.reads, ...ports.writes].filter(isState))];
  }

  get arenaBytes(): number {
    return this.#traces[0]?.runner.arenaBytes ?? 0;
  }

  run(
    sizes: Sizes,
    inputs: readonly Tensor[],
    mayWait: boolean,
    timings?: KernelTiming[],
  ): Tensor[] | Promise<Tensor[]> {
    const latest = this.#latest;
    if (latest?.sizes !== sizes || this.#states.some(({ storage }, i) => storage !== latest.storages[i]))
      this.#latest = this.#bind(sizes);
    return this.#traces[0].runner.run(this.#latest as Binding, inputs, mayWait, timings);
  }

  #bind(sizes: Sizes): Binding {
    const storages = this.#states.map(({ storage }) => storage);
    for (const loaded of this.#traces) {
      const numbers = loaded.open.play(sizes);
      if (!numbers) continue;
      this.#use(loaded);
      return { sizes, numbers, storages };
    }
    return this.#record(sizes, storages);
  }

  #use(loaded: Loaded): void {
    if (this.#traces[0] !== loaded) this.#traces = [loaded, ...this.#traces.filter((other) => other !== loaded)];
    this.device.traces.use(loaded);
  }

  #record(sizes: Sizes, storages: readonly Variable[]): Binding {
    const { device } = this;
    const open = new OpenSizes(sizes, device.takesUnknowns);
    const emitter = new Emitter<Call, S>(() => device.newSchedule());
    const trace = new Tracer(emitter, open, this.#constants, device.without).trace(this.#tasks, this.ports);
    const memory = new MemoryPlan(trace);
    open.tape.finish();
    const sample = { sizes, numbers: open.play(sizes) as Float64Array, storages };
    const lease = device.constants.lease(memory.constants);
    let runner: Runner;
    try {
      runner = device.load(trace, memory, sample);
    } catch (error) {
      lease.release();
      throw error;
    }
    const actionCount = trace.setUp.length + actionsIn(trace.everyRun).length;
    const isInUse = () => this.#traces[0] === loaded;
    const loaded: Loaded = {
      open,
      runner,
      heldBytes: LEAST_TRACE_BYTES + BYTES_OF_AN_ACTION * actionCount + memory.tableBytes,
      get isInUse() {
        return isInUse();
      },
      dispose: () => {
        this.#traces = this.#traces.filter((other) => other !== loaded);
        runner.dispose();
        lease.release();
      },
    };
    this.#use(loaded);
    return sample;
  }

  dispose(): void {
    this.device.traces.drop(this.#traces);
    this.#latest = undefined;
  }
}
