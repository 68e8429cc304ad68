/** The kernels of `native` and `wasm`. */

import { FLOAT } from '../../ir/dtype.js';
import { argExtreme } from '../../kernels/arg-extreme.js';
import { writeCache } from '../../kernels/cache-rows.js';
import * as convolutions from '../../kernels/conv/index.js';
import { hasForestKernel, runForest } from '../../kernels/forest.js';
import * as indexing from '../../kernels/gather.js';
import { runNest } from '../../kernels/loops/index.js';
import { matMul } from '../../kernels/matmul.js';
import * as pools from '../../kernels/pool.js';
import { WriteCacheOp } from '../../ops/microsoft/kv-cache.js';
import { ForestOp } from '../../ops/ml/forest.js';
import { FEATURES } from '../../ops/ml/scores.js';
import { kernelTable } from '../compiled/kernel-table.js';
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

export const CPU_KERNELS = new KernelRegistry<CpuSchedule>(
  [
    ...kernelTable<CpuSchedule>({ runNest, matMul, argExtreme, ...convolutions, ...pools, ...indexing }),
    ...ATTENTION_KERNELS,
    ...QUANTIZED_KERNELS,
    FOREST,
    WRITE_CACHE,
  ],
  runNest,
);
