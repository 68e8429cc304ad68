import { findOp, NEWEST_OPSET } from '../../src/ops/core/registry.js';

/** Adds an op that has no builder method, such as `com.microsoft.QGemm`. */
export function appendByName(b, name, inputs, attributes = {}, outputCount = undefined) {
  const dot = name.lastIndexOf('.');
  const opClass = findOp(name.slice(0, Math.max(dot, 0)), name.slice(dot + 1), NEWEST_OPSET);
  return b.append(new opClass(attributes), inputs, outputCount);
}

/** A record that gives its inputs to one such op, followed by `constants`. */
export const recordOf = (op, inputs, attributes = {}, { constants = [], ...rest } = {}) => ({
  op,
  inputs,
  build: (b, ...values) => appendByName(b, op, [...values, ...constants], attributes),
  ...rest,
});
