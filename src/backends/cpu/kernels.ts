/** The kernels of `native` and `wasm`. */
import { argExtreme } from '../../kernels/arg-extreme.js';
import * as convolutions from '../../kernels/conv/index.js';
import * as indexing from '../../kernels/gather.js';
import { runNest } from '../../kernels/loops/index.js';
import { matMul } from '../../kernels/matmul.js';
import * as pools from '../../kernels/pool.js';
import { kernelTable } from '../compiled/kernel-table.js';
import { KernelRegistry } from '../compiled/lower.js';
import type { CpuSchedule } from './schedule.js';

export const CPU_KERNELS = new KernelRegistry<CpuSchedule>(
  kernelTable<CpuSchedule>({ runNest, matMul, argExtreme, ...convolutions, ...pools, ...indexing }),
  runNest,
);
