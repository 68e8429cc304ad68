import { tensor } from '../../../src/node.js';
import { floats, type OpRecord } from '../record.js';

const [STEPS, BATCH, FEATURES, HIDDEN] = [3, 2, 2, 2];
const GATES = { RNN: 1, GRU: 3, LSTM: 4 };
const small = (...dims) => floats(dims, -1, 1);

/** `count` is how many of the op's inputs are given. */
function record(op, count, attributes = {}): OpRecord {
  const directions = attributes.direction === 'bidirectional' ? 2 : 1;
  const rows = GATES[op] * HIDDEN;
  const state = attributes.layout ? small(BATCH, directions, HIDDEN) : small(directions, BATCH, HIDDEN);
  const inputs = [
    attributes.layout ? small(BATCH, STEPS, FEATURES) : small(STEPS, BATCH, FEATURES),
    small(directions, rows, FEATURES),
    small(directions, rows, HIDDEN),
    small(directions, 2 * rows),
    tensor([STEPS, 1], 'int32'),
    state,
    state,
    small(directions, 3 * HIDDEN),
  ].slice(0, count);
  const build = (b, ...values) => b[op.toLowerCase()](...values, { hiddenSize: HIDDEN, ...attributes });
  return { op, title: `${count} inputs ${JSON.stringify(attributes)}`, inputs, build };
}

export const records: OpRecord[] = [
  {
    op: 'RNN',
    title: 'by example',
    inputs: [tensor([[[1]], [[2]]]), tensor([[[3]]]), tensor([[[2]]])],
    build: (b, x, w, r) => b.rnn(x, w, r, { hiddenSize: 1, activations: ['Relu'] }),
    expected: [[[[3]]], [[[12]]]],
  },
  record('RNN', 3),
  record('RNN', 6, {
    direction: 'bidirectional',
    activations: ['ScaledTanh', 'Elu'],
    activationAlpha: [0.5, 0.7],
    activationBeta: [1.5],
  }),
  record('GRU', 4, { direction: 'reverse', clip: 0.7 }),
  record('GRU', 6, { linearBeforeReset: true, layout: 1 }),
  record('LSTM', 4, { inputForget: true, clip: 0.7 }),
  record('LSTM', 8, { direction: 'bidirectional' }),
];
