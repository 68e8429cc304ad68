import type { GraphBuilder } from '../ir/builder.js';
import { DTYPES } from '../ir/dtype.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import { type Rewrite, rebuild } from '../ir/rebuild.js';
import { isStatic } from '../ir/shape.js';
import { BlockMatMulOp, BlockMatMulTransposedOp } from '../ops/quantize/block-mat-mul.js';
import { type Dequantized, dequantizedOf, type KernelSupport, type Oriented, variesAlong } from './dequantized.js';
import { storedValues } from './stored.js';

const isMatrix = ({ maybeShape }: Value): boolean =>
  isStatic(maybeShape) && maybeShape.length === 2 && !maybeShape.includes(0);

/**
 * A matrix of 16-bit floats or of bytes, which would be widened once and kept as float32, is read by its product as it is.
 * That covers DequantizeLinear on a weight, and the gradient through a product of integers.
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
  if (found.size === 0) return graph;

  const rewrite: Rewrite = {
    op(op, [x], b, copyOf) {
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
      const inputs = [x, codes, perColumn(scale), perColumn(zero)];
      return backend.hasKernel(product, inputs) ? b.append(product, inputs) : undefined;
    },
  };
  return rebuild(graph, rewrite, into);
}
