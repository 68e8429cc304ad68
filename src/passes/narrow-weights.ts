import type { GraphBuilder } from '../ir/builder.js';
import { DTYPES, isHalf } from '../ir/dtype.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import { type Rewrite, rebuild } from '../ir/rebuild.js';
import { isStatic, sizeOf } from '../ir/shape.js';
import { HalfWeightsConvOp } from '../ops/conv/half-weights.js';
import { BlockMatMulOp, BlockMatMulTransposedOp } from '../ops/quantize/block-mat-mul.js';
import { type Dequantized, dequantizedOf, type KernelSupport, type Oriented, variesAlong } from './dequantized.js';
import { storedValues } from './stored.js';

const isMatrix = ({ maybeShape }: Value): boolean =>
  isStatic(maybeShape) && maybeShape.length === 2 && !maybeShape.includes(0);

/** Fewer weights than this are a megabyte at most as float32, and then serve Winograd's faster convolution. */
const LEAST_NARROW_FILTERS = 2 ** 18;

/** The 16-bit weights behind those of a convolution, if there are many. */
function halfFiltersOf(op: Op, stored: ReadonlySet<Value>): Value | undefined {
  const weights = op.inputs[1] as Value;
  if (!isOp(op, 'Conv') || op.attrs.group !== 1 || !stored.has(weights) || !isStatic(weights.maybeShape))
    return undefined;
  const levels = sizeOf(weights.dims) >= LEAST_NARROW_FILTERS ? dequantizedOf(weights)?.levels.value : undefined;
  return levels && isHalf(levels.dtype) ? levels : undefined;
}

/**
 * A matrix of 16-bit floats or of bytes, which would be widened once and kept as float32, is read by its product as it is.
 * That covers DequantizeLinear on a weight, and the gradient through a product of integers. Large filters of 16-bit
 * floats stay so too.
 */
export function keepWeightsNarrow(graph: Graph, into: GraphBuilder, backend: KernelSupport): Graph {
  const stored = storedValues(graph);
  const found = new Map<Op, Dequantized>();
  for (const op of graph.ops.filter((one) => isOp(one, 'MatMul'))) {
    const [x, weights] = op.inputs as Value[];
    const isCandidate = x.dtype === 'float32' && !stored.has(x) && stored.has(weights) && isMatrix(weights);
    const matrix = isCandidate ? dequantizedOf(weights) : undefined;
    if (matrix && !(variesAlong(matrix, 0, 2) && variesAlong(matrix, 1, 2))) found.set(op, matrix);
  }
  if (found.size === 0 && !graph.ops.some((op) => halfFiltersOf(op, stored))) return graph;

  const withKernel = (b: GraphBuilder, op: Op, inputs: Op['inputs']) =>
    backend.hasKernel(op, inputs) ? b.append(op, inputs) : undefined;
  const rewrite: Rewrite = {
    op(op, [x, , bias], b, copyOf) {
      const filters = halfFiltersOf(op, stored);
      if (filters) return withKernel(b, new HalfWeightsConvOp(op.attrs), [x, copyOf(filters), bias]);
      const matrix = found.get(op);
      if (!matrix) return undefined;
      const { levels, scale, zero } = matrix;
      // Kernels take parameters for each column. Those along the depth are the columns' of the transposed matrix.
      const isTransposed = variesAlong(matrix, 0, 2);
      const source = copyOf(levels.value);
      const codes = levels.isFlipped === isTransposed ? b.transpose(source) : source;
      const [columns, depth] = codes.dims;
      const perColumn = (parameter?: Oriented) =>
        parameter && b.expand(b.reshape(copyOf(parameter.value), [-1, 1]), [columns, 1]);
      const Product = isTransposed ? BlockMatMulTransposedOp : BlockMatMulOp;
      const { bits } = DTYPES[codes.dtype];
      const inWord = 32 / bits;
      const product = new Product({ bits, depth, blockSize: inWord * Math.ceil(depth / inWord) });
      return withKernel(b, product, [x, codes, perColumn(scale), perColumn(zero)]);
    },
  };
  return rebuild(graph, rewrite, into);
}
