import { isFloat } from '../../ir/dtype.js';
import { ancestorsOf } from '../../ir/extract.js';
import type { Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import type { Model } from '../../ir/model.js';
import { withFloatCompute } from '../../passes/float-compute.js';
import { sourceOf, storedValues } from '../../passes/stored.js';
import { bake } from './bake.js';

/** As `quantize` stores the weights of layers that go on computing in floats. */
const holdsCastLevels = ({ constant, name }: Value): boolean => constant?.type === 'int8' && /_quantized/.test(name);

/** Levels are narrow integers, or a DequantizeLinear's biases. Sizes and indices are neither. */
const holdsLevels = (value: Value): boolean =>
  !!value.constant &&
  (value.dtype === 'uint8' ||
    holdsCastLevels(value) ||
    value.uses.some(({ op, position }) => isOp(op, 'DequantizeLinear') && position === 0));

/**
 * A quantized model in floats, with weights that can be trained. They have the names of the integers that they replace.
 * Activations are no longer rounded, but are still clipped to their quantizers' ranges.
 */
export async function dequantize<In, Out>(model: Model<In, Out>): Promise<Model<In, Out>> {
  const floats = withFloatCompute(model);
  if (floats === model && !model.graph.constants.some(holdsCastLevels)) return model;
  const stored = storedValues(floats.graph);
  const weights = [...stored].filter(
    (value) =>
      value.producer?.outputs.length === 1 &&
      value.type.kind === 'tensor' &&
      isFloat(value.dtype) &&
      value.uses.some(({ op }) => !stored.has(op.outputs[0])) &&
      [...ancestorsOf([value])].some(holdsLevels),
  );
  return bake(floats, new Map(weights.map((value) => [value.name, sourceOf(value).name])));
}
