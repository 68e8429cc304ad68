import { fail } from '../ir/errors.js';
import type { Model } from '../ir/model.js';
import type { Loss } from '../node.js';
import { castTo, isDifferentiable } from '../toolkit.js';

/** For a training step without data: the mean square of every float output, which needs no target. */
export function standInLoss(model: Model): Loss {
  const names = model.outputs
    .map(({ name }) => name)
    .filter((name) => {
      const { type } = model.value(name);
      return type.kind === 'tensor' && isDifferentiable(type);
    });
  if (names.length === 0) fail('NOTHING_TO_TRAIN', 'There is nothing to train: the model has no float output.');
  return (b, values) => {
    const floats = names.map((name) => castTo(b, values[name], 'float32'));
    return b.sum(floats.map((x) => b.reduceMean(b.mul(x, x), { keepdims: false })));
  };
}
