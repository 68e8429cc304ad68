import { differentiate } from '../autograd/differentiate.js';
import { isDifferentiable } from '../autograd/path.js';
import { fail } from '../ir/errors.js';
import type { Model } from '../ir/model.js';

/** The gradient that a picture shows: that of the weights, or of the inputs where all weights are quantized. */
export function gradientToShow(model: Model): Model {
  if (model.parameters.size > 0) return differentiate(model);
  const wrt = model.graph.inputs.filter(({ type }) => isDifferentiable(type)).map(({ name }) => name);
  if (wrt.length === 0) fail('NOTHING_TO_TRAIN', 'It has no gradient, as none of its weights and inputs are floats.');
  return differentiate(model, { wrt });
}
