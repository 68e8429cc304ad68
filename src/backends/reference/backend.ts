/** Runs each op's own `evaluate()`: slow, plain, and the oracle for every other backend. */
import type { Graph, Op, Value } from '../../ir/graph.js';
import type { Tensor } from '../../ir/tensor.js';
import { copyOf, resized } from '../../ir/tensor-tools.js';
import {
  type Backend,
  isState,
  type KernelTiming,
  type Segment,
  type State,
  type Variable,
  type VariablePorts,
} from '../../runtime/backend.js';
import { evaluateOp } from '../../runtime/evaluate.js';

class HeldTensor implements Variable {
  constructor(public data: Tensor) {}

  get type() {
    return this.data.type;
  }

  get dims() {
    return this.data.dims;
  }

  read(): Tensor {
    return copyOf(this.data);
  }

  write(data: Tensor): void {
    this.data = copyOf(data);
  }
}

const contentsOf = (variable: Variable | State | undefined): Tensor | undefined =>
  variable instanceof HeldTensor ? variable.data : (variable?.read() as Tensor | undefined);

function store(variable: Variable | State, data: Tensor): void {
  if (isState(variable)) variable.storage.write(resized(data, variable.storage.dims));
  else variable.write(data);
}

function compile(graph: Graph, { reads, writes }: VariablePorts): Segment {
  const lastReader = new Map<Value | undefined, Op | undefined>();
  for (const op of graph.ops) for (const input of op.inputs) lastReader.set(input, op);
  for (const output of graph.outputs) lastReader.delete(output);

  function run(_sizes: unknown, inputs: readonly Tensor[], _mayWait: boolean, timings?: KernelTiming[]): Tensor[] {
    let next = 0;
    const held = new Map(graph.inputs.map((value, i) => [value, contentsOf(reads[i]) ?? inputs[next++]]));
    const dataOf = (value: Value) => value.constant ?? (held.get(value) as Tensor);
    for (const op of graph.ops) {
      const start = performance.now();
      const results = evaluateOp(
        op,
        op.inputs.map((input) => input && dataOf(input)),
      );
      for (const [position, output] of op.outputs.entries()) held.set(output, results[position] as Tensor);
      for (const input of op.inputs) if (input && lastReader.get(input) === op) held.delete(input);
      timings?.push({
        kernel: op.definition.type,
        nodes: [op.name],
        milliseconds: performance.now() - start,
        flops: 0,
        bytes: 0,
      });
    }
    const outputs = graph.outputs.map(dataOf);
    for (const [position, variable] of writes.entries()) if (variable) store(variable, outputs[position]);
    return outputs.filter((_, position) => !writes[position]);
  }

  return { run, arenaBytes: 0, ownsResults: false, dispose() {} };
}

export function createReferenceBackend(): Backend {
  return {
    name: 'reference',
    threads: 1,
    // Planning each shape on its own keeps this an oracle for the symbols too.
    runsSynchronously: true,
    get subgraphBackend() {
      return this;
    },
    compilesKernels: false,
    bindsSizes: false,
    hasKernel: (op) => op.evaluate !== undefined,
    compile,
    createVariable: (initial) => new HeldTensor(copyOf(initial)),
    freeVariable() {},
    dispose() {},
  };
}
