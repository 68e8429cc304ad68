/** Merges adapters into quantized weights, which keep their form. */
import type { GraphBuilder } from '../../ir/builder.js';
import { isFloat } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import type { Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { Model } from '../../ir/model.js';
import { Random } from '../../ir/random.js';
import type { Tensor } from '../../ir/tensor.js';
import { numbersOf, tensorOf } from '../../ir/tensor-tools.js';
import { isProduct } from '../../passes/float-compute.js';
import type { Merging } from '../../passes/lora-merge.js';
import { type AnyModel, renameConstants, rewriteModel } from '../../passes/rewrite-model.js';
import { sourceOf } from '../../passes/stored.js';
import { Executor } from '../../runtime/executor.js';
import { type Grid, groupsOf, levelsOn } from '../quantize/grid.js';
import { constantBehind, dataOf, type Slot, type StoredLevels, storedLevelsOf, valueAt } from './stored-levels.js';

/** A layer's nodes, and the constants that they are to read from now on. */
interface Patch {
  readonly nodes: readonly Op[];
  readonly constants: readonly (readonly [Slot, Tensor])[];
}

function weightsOf({ grid, levels, arrange }: StoredLevels, changes: readonly Tensor[]): Float32Array {
  const groupOf = groupsOf(grid);
  const weights = new Float32Array(levels.length);
  for (let i = 0; i < weights.length; i++) {
    const group = groupOf(i);
    weights[i] = (levels[i] - grid.zeros[group]) * grid.scales[group];
  }
  for (const change of changes) {
    const added = numbersOf(arrange(change));
    for (let i = 0; i < weights.length; i++) weights[i] += added[i];
  }
  return weights;
}

/** A new scale rounds all of its group anew, so it is worth it only for a weight that is over a step out of range. */
function scalesFor(grid: Grid, weights: Float32Array): Float32Array {
  const groupOf = groupsOf(grid);
  const scales = Float32Array.from(grid.scales);
  for (let i = 0; i < weights.length; i++) {
    const group = groupOf(i);
    const old = grid.scales[group];
    const isUpwards = old < 0 ? weights[i] < 0 : weights[i] > 0;
    const room = (isUpwards ? grid.greatest : grid.least) - grid.zeros[group];
    if (room === 0 || Math.abs(weights[i]) <= Math.abs(old) * (Math.abs(room) + 1)) continue;
    if (Math.abs(weights[i] / room) > Math.abs(scales[group])) scales[group] = weights[i] / room;
  }
  return scales;
}

/** Integer kernels take a bias to be in the scale of their sums, so it follows the weight's new `scales`. */
function biasPatch(layer: Op, { grid, scalesAt }: StoredLevels, scales: Tensor): Patch | undefined {
  const source = layer.inputs[2]?.producer as Op;
  const levels = isOp(source, 'DequantizeLinear') ? source.inputs[0]?.constant : undefined;
  if (levels?.type !== 'int32') return undefined;
  const growth = Array.from(numbersOf(scales), (scale, group) => (grid.scales[group] ? scale / grid.scales[group] : 1));
  const mapped = (x: Tensor, change: (value: number, factor: number) => number) => {
    const values = Array.from(numbersOf(x), (value, i) => change(value, growth[i % growth.length]));
    return tensorOf(x.type, values, x.dims);
  };
  const newLevels = [[source, 0], mapped(levels, (level, factor) => Math.round(level / factor))] as const;
  const stated = dataOf(source.inputs[1]);
  if (stated && (growth.length === 1 || growth.length === stated.size)) {
    const newScales = [[source, 1], mapped(stated, (scale, factor) => scale * factor)] as const;
    return { nodes: [source], constants: [newLevels, newScales] };
  }
  // A QLinear op that was taken apart multiplies the two scales.
  const product = source.inputs[1]?.producer as Op;
  if (!isOp(product, 'Mul') || product.inputs[1] !== valueAt(scalesAt)) return undefined;
  return { nodes: [source, product], constants: [newLevels, [[product, 1], scales]] };
}

function patchFor(layer: Op, stored: StoredLevels, changes: readonly Tensor[]): Patch {
  const { grid, levelsAt, scalesAt } = stored;
  const weights = weightsOf(stored, changes);
  const { dtype, dims } = valueAt(scalesAt);
  const scaleTensor = tensorOf(dtype, scalesFor(grid, weights), dims);
  const scales = numbersOf(scaleTensor);
  // Most of an adapter's changes are under half a step, and the nearest level would be the old one. Rounding up or down
  // by chance keeps them on average. The margin keeps a weight that has not changed where it is.
  const random = new Random(0);
  const levels = levelsOn({ ...grid, scales }, weights, () => 1e-4 + 0.9998 * random.uniform());
  const bias = biasPatch(layer, stored, scaleTensor);
  return {
    nodes: [...stored.nodes, ...(bias?.nodes ?? [])],
    constants: [[levelsAt, stored.encode(levels)], [scalesAt, scaleTensor], ...(bias?.constants ?? [])],
  };
}

async function compute(model: AnyModel, outputs: readonly string[]): Promise<Tensor[]> {
  const executor = await Executor.create(model.extract({ outputs }), { threads: 1 });
  return Object.values(await executor.run({}).finally(() => executor.dispose()));
}

function checkIsFloat(layer: Op): void {
  if (isProduct(layer) && isFloat(sourceOf(layer.inputs[1] as Value).dtype)) return;
  const advice = 'Merge without "requantize", and give the result to quantize().';
  fail('UNSUPPORTED_OP', `The weight of ${layer} is quantized in a form that cannot be written again. ${advice}`);
}

/** The adapters of float layers stay. `merging` is of the same model. */
export async function withAdaptersInLevels<In, Out>(
  model: Model<In, Out>,
  merging: Merging<In, Out>,
): Promise<Model<In, Out>> {
  const layerOf = (op: Op): Op => (merging.changes.has(op) ? layerOf(op.inputs[0]?.producer as Op) : op);
  const changesOf = new Map<Op, string[]>();
  for (const [sum, name] of merging.changes)
    changesOf.set(layerOf(sum), [...(changesOf.get(layerOf(sum)) ?? []), name]);

  // One layer at a time is in floats. Layers that share their adapters share their new weight too.
  const patches = new Map<Op, Patch>();
  for (const [layer, names] of changesOf) {
    const stored = storedLevelsOf(layer);
    if (stored) patches.set(layer, patchFor(layer, stored, await compute(merging.model, names)));
    else checkIsFloat(layer);
  }

  const names = new Map<string, string>();
  const added = new Map<string, Value>();
  // The old constant may have other readers, such as a tied embedding.
  const constantFor = (b: GraphBuilder, layer: Op, slot: Slot, data: Tensor) => {
    const old = (constantBehind(valueAt(slot)) as Value).name;
    const key = JSON.stringify([old, changesOf.get(layer)]);
    const value = added.get(key) ?? b.adopt(data);
    added.set(key, value);
    names.set(value.name, old);
    return value;
  };
  const { graph, details } = rewriteModel(model, {
    op(op, _, b, copyOf) {
      const layer = layerOf(op);
      const patch = layer === op ? undefined : patches.get(layer);
      if (!patch) return undefined;
      const copy = (node: Op): Value => {
        const inputs = node.inputs.map((input, position) => {
          const found = patch.constants.find(([slot]) => slot[0] === node && slot[1] === position);
          if (found) return constantFor(b, layer, ...found);
          return input && (patch.nodes.includes(input.producer as Op) ? copy(input.producer as Op) : copyOf(input));
        });
        return b.copy(node, inputs)[0];
      };
      return [copy(layer)];
    },
  });
  renameConstants(graph, names);
  return new Model(graph, details);
}
