/** The kernels of `native` and `wasm`. */

import { FLOAT } from '../../ir/dtype.js';
import { inputReplacer, Scalar } from '../../ir/scalar.js';
import { argExtreme } from '../../kernels/arg-extreme.js';
import { writeCache } from '../../kernels/cache-rows.js';
import type { Epilogue } from '../../kernels/contraction/epilogue.js';
import { convChain } from '../../kernels/conv/chain.js';
import * as convolutions from '../../kernels/conv/index.js';
import { hasForestKernel, runForest } from '../../kernels/forest.js';
import * as indexing from '../../kernels/gather.js';
import { runNest } from '../../kernels/loops/index.js';
import { matMul } from '../../kernels/matmul.js';
import * as pools from '../../kernels/pool.js';
import { ConvChainOp } from '../../ops/conv/chain.js';
import { windowGeometry } from '../../ops/conv/geometry.js';
import { WriteCacheOp } from '../../ops/microsoft/kv-cache.js';
import { ForestOp } from '../../ops/ml/forest.js';
import { FEATURES } from '../../ops/ml/scores.js';
import { kernelTable, pinnedEntry } from '../compiled/kernel-table.js';
import { KernelRegistry } from '../compiled/registry.js';
import { entryOf } from '../compiled/view-kernels.js';
import { ATTENTION_KERNELS } from './attention-kernels.js';
import { QUANTIZED_KERNELS } from './quantized-kernels.js';
import type { CpuSchedule } from './schedule.js';

const WRITE_CACHE = entryOf<CpuSchedule, WriteCacheOp>({
  opClass: WriteCacheOp,
  types: FLOAT,
  lower(s, op, [past, fresh, kept, firstNew], { sizes }) {
    const cache = s.allocate(past.dtype, sizes.dimsOf(op.outputs[0]));
    writeCache(s, { past, fresh, cache }, { kept, firstNew }, false);
    return [cache];
  },
  append: (s, _op, [past, fresh, kept, firstNew], cache) =>
    writeCache(s, { past, fresh, cache }, { kept, firstNew }, true),
});

const FOREST = entryOf<CpuSchedule, ForestOp>({
  opClass: ForestOp,
  types: FEATURES,
  accepts: ({ attrs }) => hasForestKernel(attrs.forest),
  lower: (s, { attrs }, [x]) => [runForest(s, x, attrs.forest)],
});

/** `second` takes the result of `first` for the sum. */
function followedBy(first: Epilogue, second: Epilogue | undefined): Epilogue {
  if (!second) return first;
  const later = inputReplacer((position, { type }) =>
    position === 0 ? first.results[0] : Scalar.input(first.operands.length + position, type),
  );
  return { operands: [...first.operands, ...second.operands], results: second.results.map(later) };
}

const CONV_CHAIN = pinnedEntry<CpuSchedule, ConvChainOp>({
  opClass: ConvChainOp,
  types: ['float32'],
  takesEpilogue: true,
  lower(s, { links }, inputs, epilogue) {
    let { dims } = inputs[0];
    const layers = links.map(({ attrs, weights, operands, formula }, position) => {
      const w = inputs[weights];
      const geometry = windowGeometry(attrs, dims.slice(2), w.dims.slice(2));
      dims = [dims[0], w.dims[0], ...geometry.output];
      // A band is too small for Winograd's tiles.
      const own = { operands: operands.map((at) => inputs[at]), results: [formula] };
      return {
        w,
        geometry: { ...geometry, exact: true },
        dims,
        epilogue: position === links.length - 1 ? followedBy(own, epilogue) : own,
      };
    });
    return convChain(s, inputs[0], layers);
  },
});

export const CPU_KERNELS = new KernelRegistry<CpuSchedule>(
  [
    ...kernelTable<CpuSchedule>({ runNest, matMul, argExtreme, ...convolutions, ...pools, ...indexing }),
    ...ATTENTION_KERNELS,
    ...QUANTIZED_KERNELS,
    CONV_CHAIN,
    FOREST,
    WRITE_CACHE,
  ],
  runNest,
);
