import { expect, test } from 'vitest';
import { INTERNAL_DOMAIN, opName, parsePort } from '../../src/ir/definition.js';
import { isFloat } from '../../src/ir/dtype.js';
import { allowedTypes } from '../../src/ir/signature.js';
import '../../src/node.js';
import { GradientOp } from '../../src/autograd/gradient-op.js';
import { BUILT_IN_OPS } from '../../src/ops/index.js';
import { allRecords } from './all-records.js';

const builtIn = Object.values(BUILT_IN_OPS).flat();
const namesOf = (classes) => classes.map(({ definition }) => opName(definition));
/** The others are old names, which become other ops as a file is read. */
const isInGraphs = ({ prototype }) => prototype.setup || prototype.expand;

function hasFloatPort(definition, ports) {
  return ports
    .map(parsePort)
    .some(({ constraint }) => constraint === 'any' || allowedTypes(definition, constraint).some(isFloat));
}

test('every op has a record', () => {
  const recorded = new Set(allRecords.map(({ op }) => op));
  const needed = builtIn.filter((op) => isInGraphs(op) && op.definition.domain !== INTERNAL_DOMAIN);
  expect(namesOf(needed).filter((name) => !recorded.has(name))).toEqual([]);
});

test('every record is of an op that exists', () => {
  const known = new Set(namesOf([...builtIn, GradientOp]));
  expect(allRecords.map(({ op }) => op).filter((name) => !known.has(name))).toEqual([]);
});

test('every op from floats to floats has a gradient, or declares that it has none', () => {
  const lacking = builtIn.filter(isInGraphs).filter(({ definition, prototype }) => {
    const isOnFloats = hasFloatPort(definition, definition.inputs) && hasFloatPort(definition, definition.outputs);
    return isOnFloats && !definition.noGradient && !prototype.getGradOps && !prototype.expand;
  });
  expect(namesOf(lacking)).toEqual([]);
});
