/** The values and gradients that a step gives besides its loss. */
import { findPath, isDifferentiable } from '../../autograd/path.js';
import { fail, quote, suggest } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';

export interface Fetch {
  readonly value: Value;
  /** Whether it is the loss's gradient with respect to the value that is wanted. */
  readonly isGradient: boolean;
}

const GRADIENT_SUFFIX = '.grad';

/** `named` has the model's values. Those that the loss has added to its graph go by their own names. */
export function findFetches(names: readonly string[], named: ReadonlyMap<string, Value>, loss: Value): Fetch[] {
  const values = new Map([...Array.from(loss.graph.values(), (value) => [value.name, value] as const), ...named]);
  return names.map((name) => {
    const isGradient = !values.has(name) && name.endsWith(GRADIENT_SUFFIX);
    const own = isGradient ? name.slice(0, -GRADIENT_SUFFIX.length) : name;
    const value =
      values.get(own) ?? fail('UNKNOWN_NAME', `the step has no value ${quote(own)}. ${suggest(own, values.keys())}`);
    if (isGradient && !isDifferentiable(value.type))
      fail('TYPE_MISMATCH', `${quote(name)} cannot be fetched: only floats have gradients, not ${value}.`);
    if (isGradient && !findPath(loss.graph, [loss], [value]).has(value)) {
      const hint = 'A cross-entropy reads the logits behind a Softmax or a Sigmoid.';
      fail('NO_GRADIENT', `${quote(name)} cannot be fetched: no gradient of the loss reaches it. ${hint}`);
    }
    return { value, isGradient };
  });
}
