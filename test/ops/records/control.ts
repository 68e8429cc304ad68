import { tensor } from '../../../src/node.js';
import { fileNode } from '../file-node.js';
import { floats, type OpRecord } from '../record.js';

const ints = (values) => tensor(values, 'int64');
const flag = (value) => tensor(value, 'bool');
const total = (b, x) => b.reduceSum(x, { keepdims: false });
const step = (b, h, w) => b.tanh(b.matMul(h, w));
const all = ({ carried, outputs }) => [...carried, ...outputs];

const eitherWay = (record: Omit<OpRecord, 'op'>): OpRecord[] =>
  [true, false].map((taken) => ({
    ...record,
    op: 'If',
    title: `${record.title}, ${taken}`,
    inputs: [flag(taken), ...record.inputs],
  }));

const recurrence = (b, trips, h, w) =>
  all(b.loop({ trips, carried: [h] }, (b, [h]) => ({ carried: [step(b, h, w)], outputs: [b.mul(h, h)] })));

/** A sum of squares in the form of opset 8, over a batch. */
function batchedScan(b, lengths, start, xs) {
  const types = [start, xs].map((x, at) => ({ ...x.type, shape: x.shape.slice(at + 1) }));
  const body = b.subgraph(types, (b, [sum, x]) => [b.add(sum, b.mul(x, x)), b.add(sum, x)]);
  const attributes = { body, num_scan_inputs: 1, directions: [1] };
  return fileNode(b, 'Scan', [lengths, start, xs], attributes, { opset: 8, outputCount: 2 });
}

// biome-ignore format: a record reads best on few lines
export const records: OpRecord[] = [
  { op: 'If', title: 'by example', inputs: [flag(false), tensor([1, 2])], expected: [-1, -2],
    build: (b, cond, x) => b.if(cond, () => x, (b) => b.neg(x)) },
  ...eitherWay({ title: 'with shared and own captures', inputs: [floats([2, 3]), floats([3]), floats([2, 3])],
    build: (b, cond, x, w, v) => b.if(cond, (b) => [b.mul(b.sin(x), w), x], (b) => [b.mul(x, b.exp(v)), b.mul(x, x)]) }),
  ...eitherWay({ title: 'with branches of different ranks', inputs: [floats([1, 3])],
    build: (b, cond, x) => b.sin(b.if(cond, (b) => b.squeeze(x, [0]), (b) => b.mul(x, x))) }),
  ...eitherWay({ title: 'nested', inputs: [floats([3], 1, 2), floats([3])],
    build: (b, cond, x, w) =>
      b.if(cond, (b) => b.if(b.greater(total(b, x), 0), (b) => b.mul(b.log(x), w), () => w), (b) => b.mul(w, w)) }),

  { op: 'Loop', title: 'by example', inputs: [tensor([1, 2])], expected: [[1, 2], [2, 4], [4, 8]],
    build: (b, x) => b.loop({ trips: 3, carried: [x] }, (b, [y]) => ({ carried: [b.add(y, y)], outputs: [y] })).outputs },
  ...[0, 3].map((trips) => ({ op: 'Loop', title: `of ${trips} trips, fed`, build: recurrence, staticInputs: [1, 2],
    inputs: [ints(trips), floats([2, 3]), floats([3, 3], -1, 1)] })),
  { op: 'Loop', title: 'of named sizes', inputs: [ints(2), floats([2, 3]), floats([3, 3], -1, 1)], build: recurrence },
  { op: 'Loop', title: 'that its data ends', inputs: [floats([3], 1, 1.1), floats([3], 1.5, 1.6)],
    build: (b, x, w) => all(b.loop({ carried: [x] }, (b, [y]) => {
      const next = b.mul(y, w);
      return { carried: [next], outputs: [b.sin(y)], more: b.less(total(b, next), 10) };
    })) },
  { op: 'Loop', title: 'that its counter ends', inputs: [floats([3])],
    build: (b, x) => all(b.loop({ carried: [x] }, (b, [y], trip) => ({ carried: [b.sin(y)], more: b.less(trip, 2) }))) },
  { op: 'Loop', title: 'whose carried value grows', inputs: [floats([2]), floats([1])],
    build: (b, x, w) => b.loop({ trips: 3, carried: [x], shapes: [[null]] },
      (b, [y]) => ({ carried: [b.concat([b.sin(b.mul(y, w)), w], { axis: 0 })] })).carried },
  { op: 'Loop', title: 'whose carried values swap', inputs: [floats([2]), floats([2])],
    build: (b, x, y) => b.loop({ trips: 3, carried: [x, y] }, (b, [u, v]) => ({ carried: [v, b.mul(u, v)] })).carried[0] },
  { op: 'Loop', title: 'that carries nothing', inputs: [floats([3, 2])],
    build: (b, x) => b.loop({ trips: 3 }, (b, _, trip) => ({ outputs: [b.exp(b.gather(x, trip))] })).outputs },
  { op: 'Loop', title: 'that fills a sequence and reads it', inputs: [floats([2]), floats([2])],
    build: (b, x, w) => {
      const { carried } = b.loop({ trips: 3, carried: [b.sequenceConstruct([x])] }, (b, [list]) =>
        ({ carried: [b.sequenceInsert(list, b.sin(b.mul(b.sequenceAt(list, -1), w)))] }));
      return b.concatFromSequence(carried[0], { axis: 0, newAxis: true });
    } },
  { op: 'Loop', title: 'that appends to an empty sequence until its data ends it', inputs: [floats([2], 1, 1.1), floats([2, 2], 0.7, 0.8)],
    build: (b, x, w) => {
      const { carried } = b.loop({ carried: [x, b.sequenceEmpty()] }, (b, [y, list]) => {
        const next = b.matMul(y, w);
        return { carried: [next, b.sequenceInsert(list, b.sin(next))], more: b.less(total(b, next), 6) };
      });
      return b.matMul(b.concatFromSequence(carried[1], { axis: 0, newAxis: true }), w);
    } },
  { op: 'Loop', title: 'around a loop and a branch', inputs: [floats([2], 0.5, 1), floats([2], 0.5, 1)],
    build: (b, x, w) => all(b.loop({ trips: 3, carried: [x] }, (b, [y], trip) => {
      const { carried } = b.loop({ trips: trip, carried: [y] }, (b, [z]) => ({ carried: [b.sin(b.mul(z, w))] }));
      return { carried: [b.if(b.greater(total(b, y), 0), (b) => b.add(carried[0], x), () => y)] };
    })) },

  { op: 'Scan', title: 'by example', inputs: [tensor([1, 2, 3])], expected: [6, 5, 3],
    build: (b, xs) => b.scan({ inputs: [xs], carried: [b.constant(0)], reverse: true },
      (b, [sum], [x]) => ({ carried: [b.add(sum, x)], outputs: [b.add(sum, x)] })).outputs },
  ...[{ axis: 0 }, { axis: 1, reverse: true }, { axis: -2 }].map((options) => ({
    op: 'Scan', title: JSON.stringify(options), inputs: [floats([2, 2, 3]), floats([2, 3]), floats([3, 3], -1, 1)],
    build: (b, xs, h, w) => all(b.scan({ inputs: [xs], carried: [h], ...options },
      (b, [h], [x]) => ({ carried: [step(b, b.mul(h, x), w)], outputs: [b.mul(h, x)] }))) })),
  { op: 'Scan', title: 'with a branch on its data', inputs: [floats([4, 1]), floats([1])], kinks: [0],
    build: (b, xs, h) => all(b.scan({ inputs: [xs], carried: [h] },
      (b, [h], [x]) => ({ carried: [b.if(b.greater(x, 0), (b) => b.mul(h, x), (b) => b.sin(h))] }))) },
  { op: 'Scan', title: 'of opset 8, by example', inputs: [ints([1, 2]), tensor([0, 10]), tensor([[1, 2], [3, 4]])],
    build: (b, ...inputs) => batchedScan(b, ...inputs)[1], expected: [[1, 0], [14, 29]] },
  { op: 'Scan', title: 'of opset 8', inputs: [ints([3, 2]), floats([2, 2]), floats([2, 3, 2])], build: batchedScan },
];
