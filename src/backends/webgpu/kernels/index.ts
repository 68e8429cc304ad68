/** The kernels of `webgpu`. */

import { COMPUTABLE } from '../../../ir/dtype.js';
import type { Op, Value } from '../../../ir/graph.js';
import { inputReplacer, type Scalar } from '../../../ir/scalar.js';
import { Lowering } from '../../../kernels/language/lower.js';
import { registerType } from '../../../kernels/language/program.js';
import type { View } from '../../../kernels/schedule.js';
import type { Loop } from '../../../kernels/template/loop.js';
import * as pools from '../../../kernels/template/pools.js';
import { formulaOf, type Pointwise } from '../../../ops/elementwise/template.js';
import type { Role } from '../../compiled/fusion.js';
import { kernelTable, type Recipes } from '../../compiled/kernel-table.js';
import { KernelRegistry } from '../../compiled/registry.js';
import { VIEW_KERNELS } from '../../compiled/view-kernels.js';
import type { GpuLowering } from '../language/builder.js';
import { GPU_ARITHMETIC } from '../language/program.js';
import { GpuSchedule } from '../schedule.js';
import { isPrintable } from '../wgsl.js';
import { ATTENTION_KERNELS } from './attention.js';
import { matMul } from './contract.js';
import { conv, convTranspose, convWeightGradient } from './conv.js';
import * as indexing from './indexing.js';
import { runLoop } from './loop-kernel.js';
import { NARROW_KERNELS } from './narrow.js';
import { argExtreme, copy, runNest } from './nest.js';

export class KernelSchedule extends GpuSchedule {
  override runLoop(loop: Loop): void {
    runLoop(this, loop);
  }

  override copy(from: View, to: View): void {
    copy(this, from, to);
  }

  override storeRow(row: View, stack: View, position: View): void {
    indexing.storeRow(this, row, stack, position);
  }
}

function isExpressible(formula: Scalar): boolean {
  const code: GpuLowering = new Lowering(GPU_ARITHMETIC);
  const overArguments = inputReplacer((slot, { type }) =>
    code.variable(code.define(registerType(type), false, { kind: 'argument', slot }), type),
  );
  return code.block(() => code.lower(overArguments(formula))).every(isPrintable);
}

class GpuKernels extends KernelRegistry<GpuSchedule> {
  override roleOf(op: Op, inputs: Op['inputs'] = op.inputs): Role | undefined {
    const role = super.roleOf(op, inputs);
    return role === 'pointwise' && !isExpressible(formulaOf(op as Op & Pointwise, inputs)) ? undefined : role;
  }

  override canBind(s: GpuSchedule, values: readonly Value[]): boolean {
    return values.filter(({ constant }) => constant?.size !== 1).length <= s.mostPorts;
  }
}

const computes = (type: string): boolean => type !== 'float64';
const NUMERIC_RECIPES = { runNest, matMul, conv, convTranspose, convWeightGradient, argExtreme, ...pools, ...indexing };
// This backend's traces have no unknowns, so its recipes only ever get plain numbers.
const RECIPES = NUMERIC_RECIPES as Recipes<GpuSchedule>;

export const GPU_KERNELS: KernelRegistry<GpuSchedule> = new GpuKernels(
  [
    ...kernelTable<GpuSchedule>(RECIPES).map((entry) =>
      VIEW_KERNELS.includes(entry) ? entry : { ...entry, types: entry.types.filter(computes) },
    ),
    ...NARROW_KERNELS,
    ...ATTENTION_KERNELS,
  ],
  RECIPES.runNest,
  COMPUTABLE.filter(computes),
);
