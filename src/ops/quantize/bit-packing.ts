/** Small codes as a stream of bits along one axis, lowest first. A group of codes is the digits of one number. */
import { attribute } from '../../ir/attributes.js';
import { type Attributes, define } from '../../ir/definition.js';
import { DTYPES, type DType } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors } from '../../ir/graph.js';
import { normalizeAxis } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { aroundAxis, fillSlots, numbersOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { knownNumber } from '../core/shape-tools.js';

const WORDS: readonly DType[] = ['uint8', 'uint32'];
const CODING = { axis: attribute.int(-1), bits: attribute.int(), radix: attribute.int(), group_size: attribute.int() };

interface Coding {
  readonly radix: bigint;
  readonly groupSize: number;
  readonly groupBits: number;
}

function codingOf({ bits, radix, groupSize }: Attributes<typeof UnpackOp.definition>): Coding {
  if (bits !== undefined && radix === undefined && groupSize === undefined && bits >= 1 && bits <= 8) {
    return { radix: 1n << BigInt(bits), groupSize: 1, groupBits: bits };
  }
  if (bits === undefined && radix && groupSize && radix >= 2 && radix <= 256 && groupSize >= 1 && groupSize < 63) {
    const span = BigInt(radix) ** BigInt(groupSize);
    if (span < 2n ** 63n) return { radix: BigInt(radix), groupSize, groupBits: (span - 1n).toString(2).length };
  }
  return fail(
    'INVALID_ATTRIBUTE',
    'it needs either "bits" from 1 to 8, or a "radix" from 2 to 256 and a "group_size" whose power is below 2⁶³.',
  );
}

const wordCount = (codes: number, { groupSize, groupBits }: Coding, word: DType): number =>
  Math.ceil((Math.ceil(codes / groupSize) * groupBits) / DTYPES[word].bits);

type RowCoder = (read: (at: number) => bigint, write: (at: number, value: bigint) => void) => void;

/** A tensor whose every row along `axis` is made from that row of `x`. Past its end, a row reads as zeros. */
function recoded(x: Tensor, axis: number, type: DType, length: number, codeRow: RowCoder): Tensor {
  const [outer, given, inner] = aroundAxis(x.dims, axis);
  const from = numbersOf(x);
  return fillSlots(type, x.dims.with(axis, length), (to) => {
    for (let row = 0; row < outer * inner; row++) {
      const offsetOf = (at: number, size: number) => (Math.floor(row / inner) * size + at) * inner + (row % inner);
      codeRow(
        (at) => (at < given ? BigInt(from[offsetOf(at, given)]) : 0n),
        (at, value) => {
          to[offsetOf(at, length)] = Number(value);
        },
      );
    }
  });
}

export class PackOp extends Op<typeof PackOp.definition> {
  static readonly definition = define({
    type: 'Pack',
    since: [29],
    inputs: ['x: uint8'],
    outputs: ['y: T'],
    types: { T: WORDS },
    attributes: { ...CODING, output_type: attribute.dtype('uint8') },
  });

  override setup({ x }: Inputs<PackOp>): ValueType[] {
    const { outputType } = this.attrs;
    if (!WORDS.includes(outputType)) fail('TYPE_MISMATCH', `it gives uint8 or uint32, not ${outputType}.`);
    const coding = codingOf(this.attrs);
    if (!x.maybeShape) return [tensorType(outputType)];
    const axis = normalizeAxis(this.attrs.axis, x.rank);
    const codes = x.shape[axis];
    return [
      tensorType(
        outputType,
        x.shape.with(axis, typeof codes === 'number' ? wordCount(codes, coding, outputType) : null),
      ),
    ];
  }

  override evaluate({ x }: Tensors<PackOp>): Tensor[] {
    const { outputType } = this.attrs;
    const coding = codingOf(this.attrs);
    const { radix, groupSize, groupBits } = coding;
    const axis = normalizeAxis(this.attrs.axis, x.dims.length);
    const words = wordCount(x.dims[axis], coding, outputType);
    const wordBits = DTYPES[outputType].bits;
    const packRow: RowCoder = (read, write) => {
      let held = 0n;
      for (let word = 0, first = 0, heldBits = 0; word < words; word++, heldBits -= wordBits) {
        for (; heldBits < wordBits; first += groupSize, heldBits += groupBits) {
          let group = 0n;
          for (let digit = groupSize - 1; digit >= 0; digit--) {
            const code = read(first + digit);
            if (code >= radix) fail('INVALID_DATA', `the code ${code} is not below ${radix}.`);
            group = group * radix + code;
          }
          held |= group << BigInt(heldBits);
        }
        write(word, BigInt.asUintN(wordBits, held));
        held >>= BigInt(wordBits);
      }
    };
    return [recoded(x, axis, outputType, words, packRow)];
  }
}

export class UnpackOp extends Op<typeof UnpackOp.definition> {
  static readonly definition = define({
    type: 'Unpack',
    since: [29],
    inputs: ['x: T', 'count: int64'],
    outputs: ['y: uint8'],
    types: { T: WORDS },
    attributes: CODING,
    byValue: ['count'],
  });

  override setup({ x, count }: Inputs<UnpackOp>): ValueType[] {
    const coding = codingOf(this.attrs);
    const axis = normalizeAxis(this.attrs.axis, x.rank);
    const codes = knownNumber(count);
    const words = x.shape[axis];
    if (codes !== undefined && typeof words === 'number' && words !== wordCount(codes, coding, x.dtype)) {
      fail('SHAPE_MISMATCH', `${codes} codes take ${wordCount(codes, coding, x.dtype)} words, not ${words}.`);
    }
    return [tensorType('uint8', x.shape.with(axis, codes ?? null))];
  }

  override evaluate({ x }: Tensors<UnpackOp>): Tensor[] {
    const { radix, groupSize, groupBits } = codingOf(this.attrs);
    const axis = normalizeAxis(this.attrs.axis, x.dims.length);
    const codes = this.outputs[0].dims[axis];
    const wordBits = DTYPES[x.type].bits;
    const unpackRow: RowCoder = (read, write) => {
      let held = 0n;
      for (let first = 0, word = 0, heldBits = 0; first < codes; first += groupSize, heldBits -= groupBits) {
        for (; heldBits < groupBits; heldBits += wordBits) held |= read(word++) << BigInt(heldBits);
        let group = BigInt.asUintN(groupBits, held);
        held >>= BigInt(groupBits);
        for (let at = first; at < Math.min(first + groupSize, codes); at++, group /= radix) write(at, group % radix);
      }
    };
    return [recoded(x, axis, 'uint8', codes, unpackRow)];
  }
}
