import { tensor } from '../../../src/node.js';
import { floats, type OpRecord } from '../record.js';

const ints = (values) => tensor(values, 'int64');
const joined = (b, sequence) => b.concatFromSequence(sequence, { axis: 0 });
const pair = (b, x, y) => b.sequenceConstruct([x, y]);

/** One record for the values and one for the gradient, from two vectors of different lengths. */
const both = (op, title, build, expected, ...more): OpRecord[] => [
  { op, title: `${title} by example`.trim(), inputs: [tensor([1, 2]), tensor([3]), ...more], build, expected },
  { op, title, inputs: [floats([2]), floats([1]), ...more], build: (b, ...inputs) => b.sin(build(b, ...inputs)) },
];

// biome-ignore format: a record reads best on few lines
export const records: OpRecord[] = [
  ...both('SequenceConstruct', '', (b, x, y) => joined(b, b.sequenceConstruct([x, y, x])), [1, 2, 3, 1, 2]),
  ...both('SequenceEmpty', '', (b, x) => joined(b, b.sequenceInsert(b.sequenceEmpty(), x)), [1, 2]),
  ...both('SequenceAt', '', (b, x, y) => b.sequenceAt(pair(b, x, y), -1), [3]),
  ...both('SequenceAt', 'twice, fed', (b, x, y, at) => {
    const sequence = pair(b, x, y);
    return b.mul(b.sequenceAt(sequence, at), b.sequenceAt(sequence, 1));
  }, [3, 6], tensor(-2, 'int32')),
  ...both('SequenceInsert', 'fed', (b, x, y, at) => joined(b, b.sequenceInsert(pair(b, x, x), y, at)), [1, 2, 3, 1, 2], ints(-1)),
  ...both('SequenceErase', '', (b, x, y) => joined(b, b.sequenceErase(pair(b, x, y))), [1, 2]),
  ...both('SequenceErase', 'fed', (b, x, y, at) => joined(b, b.sequenceErase(pair(b, x, y), at)), [3], ints(-2)),
  { op: 'SequenceLength', inputs: [tensor([1, 2, 3])], build: (b, x) => b.sequenceLength(b.splitToSequence(x, 2)), expected: 2 },
  ...both('SplitToSequence', '', (b, x) => b.sequenceAt(b.splitToSequence(x, { keepdims: false }), 1), 2),
  { op: 'SplitToSequence', title: 'in sections', inputs: [floats([2, 5]), ints([2, 0, 3])],
    build: (b, x, sections) => b.exp(b.sequenceAt(b.splitToSequence(x, sections, { axis: -1 }), 2)) },
  ...both('ConcatFromSequence', 'on a new axis',
    (b, x) => b.concatFromSequence(pair(b, x, b.neg(x)), { axis: -1, newAxis: true }), [[1, -1], [2, -2]]),
  ...both('SequenceMap', '', (b, x, y) =>
    joined(b, b.sequenceMap([pair(b, x, y), y], (b, [item, whole]) => [b.add(b.mul(item, whole), y)])[0]), [6, 9, 12]),
  ...both('Optional', '', (b, x) => b.optionalGetElement(b.optional(x)), [1, 2]),
  ...both('OptionalGetElement', 'twice', (b, x) => {
    const optional = b.optional(x);
    return b.mul(b.optionalGetElement(optional), b.optionalGetElement(optional));
  }, [1, 4]),
  { op: 'OptionalHasElement', inputs: [tensor([1])], expected: 0,
    build: (b, x) => b.optionalHasElement(b.optional({ type: x.type })) },
];
