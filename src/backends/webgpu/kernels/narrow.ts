/** Products with narrow weights. They are the usual products, over an operand that decodes each weight as it is read. */

import { DTYPES } from '../../../ir/dtype.js';
import { axesOf, repeated, withAxes } from '../../../kernels/axes.js';
import { allocateDestination, type Epilogue } from '../../../kernels/contraction/epilogue.js';
import { shiftRight } from '../../../kernels/math/bits.js';
import { unguarded } from '../../../kernels/math/marks.js';
import type { View } from '../../../kernels/schedule.js';
import { type Decoder, mapOperand, positions, type Readable } from '../../../kernels/template/readable.js';
import { BlockMatMulOp, BlockMatMulTransposedOp } from '../../../ops/quantize/block-mat-mul.js';
import { pinnedEntry } from '../../compiled/kernel-table.js';
import type { KernelEntry } from '../../compiled/registry.js';
import type { GpuSchedule } from '../schedule.js';
import { contract } from './contract.js';

type Coding = BlockMatMulOp['attrs'];

/** The weights as floats: [columns, depth]. */
function decoded({ bits, depth, blockSize, zero }: Coding, [codes, scales, zeros]: readonly View[]): Readable {
  const dims = [codes.dims[0], depth];
  const inElement = DTYPES[codes.dtype].bits / bits;
  const decoder: Decoder = {
    positions: [positions(dims, [1, 0]), positions(dims, [0, 1])],
    sources: [codes, scales, zeros].filter(Boolean),
    read(load, [column, deep]) {
      const element = load(codes, [column, shiftRight(deep, Math.log2(inElement))]);
      const bitsBelow = deep
        .and(inElement - 1)
        .mul(bits)
        .cast('uint32');
      const field = unguarded(shiftRight(element.cast('uint32'), bitsBelow)).and(2 ** bits - 1);
      const code = (inElement > 1 ? field : element).cast('float32');
      const block = [column, deep.cast('uint32').div(blockSize).cast('int32')];
      const level = zeros ? code.sub(load(zeros, block)) : zero === 0 ? code : code.sub(zero);
      return scales ? level.mul(load(scales, block)) : level;
    },
  };
  // Its own strides only say which way it lies in memory.
  return { ...codes, dtype: 'float32', dims, decoder };
}

/** `weights` is [outputs, summed]. */
function multiply(s: GpuSchedule, x: View, weights: Readable, epilogue?: Epilogue): View[] {
  const rows = x.dims.slice(0, -1);
  const [outputs] = weights.dims;
  const destination = allocateDestination(s, 'float32', [...rows, outputs], undefined, epilogue);
  contract(s, {
    name: 'narrowMatMul',
    a: withAxes(x, axesOf(x).toSpliced(-1, 0, repeated(outputs))),
    b: mapOperand(weights, (view) => withAxes(view, [...rows.map((size) => repeated(size)), ...axesOf(view)])),
    destination,
  });
  return [...destination.outputs];
}

const transposed = (matrix: Readable): Readable => mapOperand(matrix, (view) => withAxes(view, axesOf(view).reverse()));

export const NARROW_KERNELS: readonly KernelEntry<GpuSchedule>[] = [
  pinnedEntry<GpuSchedule, BlockMatMulOp>({
    opClass: BlockMatMulOp,
    types: ['float32'],
    takesEpilogue: true,
    lower: (s, { attrs }, [x, ...weights], epilogue) => multiply(s, x, decoded(attrs, weights), epilogue),
  }),
  pinnedEntry<GpuSchedule, BlockMatMulOp>({
    opClass: BlockMatMulTransposedOp,
    types: ['float32'],
    takesEpilogue: true,
    lower: (s, { attrs }, [x, ...weights], epilogue) => multiply(s, x, transposed(decoded(attrs, weights)), epilogue),
  }),
];
