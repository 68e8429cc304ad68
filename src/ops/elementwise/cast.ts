import { attribute, REQUIRED, since } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY, COMPUTABLE, DTYPES, type DType, isBigInt, isInteger } from '../../ir/dtype.js';
import type { Element } from '../../ir/elements.js';
import { fail, quote } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import type { Scalar } from '../../ir/scalar.js';
import type { Shape } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { bytesOf, elementsOf, tensorOf, tensorOfBytes } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { maybeEntries } from '../core/shape-tools.js';
import type { FileNode } from '../core/upgrade.js';
import { ElementWiseOp } from './template.js';

const ROUNDING = {
  saturate: since(19, attribute.flag(true)),
  round_mode: since(24, attribute.oneOf('up', 'down', 'nearest')('up')),
};

export function parseNumber(text: string, to: DType): Element {
  const word = text.trim().toLowerCase();
  if (isBigInt(to) && /^[+-]?\d+$/.test(word)) return BigInt(word);
  const number = word === '' ? Number.NaN : Number(word.replace(/inf(inity)?$/, 'Infinity'));
  if (Number.isNaN(number) && word !== 'nan') fail('INVALID_DATA', `${quote(text)} is no number.`);
  return number;
}

/** The most digits that a float32 needs to be told from its neighbours. */
const FLOAT32_DIGITS = 9;

function formatNumber(x: Element, from: DType): string {
  if (typeof x !== 'number' || isInteger(from)) return String(x);
  if (!Number.isFinite(x)) return String(x).replace('Infinity', 'INF');
  for (let digits = 1; from !== 'float64' && digits <= FLOAT32_DIGITS; digits++) {
    const short = Number(x.toPrecision(digits));
    if (Math.fround(short) === x) return String(short);
  }
  return String(x);
}

export class CastOp extends ElementWiseOp<typeof CastOp.definition> {
  static readonly definition = define({
    type: 'Cast',
    since: [1, 6, 9, 13, 19, 21, 23, 24, 25, 28],
    inputs: ['x: T1'],
    outputs: ['y: T2'],
    types: { T1: ANY, T2: ANY },
    attributes: { to: attribute.dtype(REQUIRED), ...ROUNDING },
  });

  /** Opset 1 spelt the type out. */
  static upgrade(_b: GraphBuilder, node: FileNode): FileNode {
    const { to } = node.attributes;
    if (node.opset >= 6 || typeof to !== 'string') return node;
    return { ...node, attributes: { to: { FLOAT: 'float32', DOUBLE: 'float64' }[to] ?? to.toLowerCase() } };
  }

  override setup({ x }: Inputs<CastOp>): ValueType[] {
    return [tensorType(this.attrs.to, x.maybeShape)];
  }

  override scalar([x]: readonly Scalar[]): Scalar {
    return x.cast(this.attrs.to);
  }

  override evaluate(inputs: Tensors<CastOp>): Tensor[] {
    const { x } = inputs;
    const { to } = this.attrs;
    if (x.type === to) return [x];
    if (COMPUTABLE.includes(x.type) && COMPUTABLE.includes(to)) return super.evaluate(inputs);
    let values: ArrayLike<Element> = elementsOf(x);
    if (x.type === 'string') values = Array.from(values, (text) => parseNumber(text as string, to));
    if (to === 'string') values = Array.from(values, (value) => formatNumber(value, x.type));
    // Saturation is an option of the 8-bit floats alone.
    return [tensorOf(to, values, x.dims, DTYPES[to].bits === 8 ? this.attrs : undefined)];
  }

  override specialize(_b: GraphBuilder, { x }: Inputs<CastOp>): Value[] | undefined {
    return x.dtype === this.attrs.to ? [x] : undefined;
  }

  override propagateEntries({ x }: Inputs<CastOp>): Shape | undefined {
    return x.entries && maybeEntries(x);
  }

  protected override derivatives([x]: readonly Scalar[], _y: Scalar, dy: Scalar): Scalar[] {
    return [dy.cast(x.type)];
  }
}

export class CastLikeOp extends Op<typeof CastLikeOp.definition> {
  static readonly definition = define({
    type: 'CastLike',
    since: [15, 19, 21, 23, 24, 25],
    inputs: ['x: T1', 'like: T2'],
    outputs: ['y: T2'],
    types: { T1: ANY, T2: ANY },
    attributes: ROUNDING,
  });

  override expand(b: GraphBuilder, { x, like }: Inputs<CastLikeOp>): Value[] {
    return [b.cast(x, { ...this.attrs, to: like.dtype })];
  }
}

export class BitCastOp extends Op<typeof BitCastOp.definition> {
  static readonly definition = define({
    type: 'BitCast',
    since: [26],
    inputs: ['x: T1'],
    outputs: ['y: T2'],
    types: { T1: ANY, T2: ANY },
    attributes: { to: attribute.dtype(REQUIRED) },
    noGradient: true,
  });

  override setup({ x }: Inputs<BitCastOp>): ValueType[] {
    const { to } = this.attrs;
    if (DTYPES[to].bits !== DTYPES[x.dtype].bits || [to, x.dtype].includes('string')) {
      fail('TYPE_MISMATCH', `${x.dtype} and ${to} must be numbers of one width.`);
    }
    return [tensorType(to, x.maybeShape)];
  }

  override evaluate({ x }: Tensors<BitCastOp>): Tensor[] {
    return [tensorOfBytes(this.attrs.to, bytesOf(x), x.dims)];
  }
}

export const CAST_OPS = [CastOp, CastLikeOp, BitCastOp] as const;
