/** Where gradients and new running statistics lie while they are summed: side by side, in one buffer for each type. */
import { BlockVariable, CpuBackend } from '../backends/cpu/backend.js';
import { BLOCK_ALIGNMENT } from '../backends/cpu/device.js';
import { byteLength } from '../ir/dtype.js';
import { sizeOf } from '../ir/shape.js';
import { bytesOf, tensorOfBytes } from '../ir/tensor-tools.js';
import type { Backend, Variable } from '../runtime/backend.js';
import { settled, type Task } from '../runtime/task.js';
import { type Cell, firstContents, type Setup } from '../train/step/setup.js';
import type { Summable } from './library.js';

interface Extent {
  readonly name: string;
  readonly cell: Cell;
  readonly start: number;
  readonly end: number;
}

export interface SumBuffer {
  readonly type: Summable;
  readonly variables: ReadonlyMap<string, Variable>;
  /** The memory to sum in. It holds until the backend next runs or allocates. */
  bytes(): Uint8Array;
  /** Brings the variables' contents into it. */
  load(): Task<void>;
  /** Brings its contents into the variables. */
  store(): void;
  dispose(): void;
}

/** On the CPU the variables are the buffer, so the kernels write the memory that MPI reads. */
function inPlace({ device }: CpuBackend, type: Summable, places: readonly Extent[], length: number): SumBuffer {
  const block = device.allocate(length);
  return {
    type,
    variables: new Map(
      places.map(({ name, cell, start }) => [name, new BlockVariable(device, type, cell.dims, block, start)]),
    ),
    bytes: () => device.bytes(block),
    load: () => settled(undefined),
    store() {},
    dispose: () => device.free(block),
  };
}

/** For a backend whose memory is not this process's, or is no one piece. */
function copied(backend: Backend, type: Summable, places: readonly Extent[], length: number): SumBuffer {
  const bytes = new Uint8Array(length);
  const variables = new Map(places.map(({ name, cell }) => [name, backend.createVariable(firstContents(cell))]));
  const variableOf = (name: string) => variables.get(name) as Variable;
  return {
    type,
    variables,
    bytes: () => bytes,
    *load() {
      for (const { name, start } of places) bytes.set(bytesOf(yield* settled(variableOf(name).read())), start);
    },
    store() {
      for (const { name, cell, start, end } of places)
        variableOf(name).write(tensorOfBytes(type, bytes.subarray(start, end), cell.dims));
    },
    dispose() {
      for (const variable of variables.values()) backend.freeVariable(variable);
    },
  };
}

/** Training keeps 16-bit floats in float32, so there are these two. */
const TYPES: readonly Summable[] = ['float32', 'float64'];

export function sumBuffersFor({ cells }: Setup, backend: Backend): SumBuffer[] {
  return TYPES.flatMap((type) => {
    const places: Extent[] = [];
    let length = 0;
    for (const [name, cell] of cells) {
      if (!cell.isScratch || cell.type !== type) continue;
      const end = length + byteLength(type, sizeOf(cell.dims));
      places.push({ name, cell, start: length, end });
      length = Math.ceil(end / BLOCK_ALIGNMENT) * BLOCK_ALIGNMENT;
    }
    if (places.length === 0) return [];
    return backend instanceof CpuBackend
      ? inPlace(backend, type, places, length)
      : copied(backend, type, places, length);
  });
}
