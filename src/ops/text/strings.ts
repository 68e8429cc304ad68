/** Ops on tensors of strings. */

import { attribute, REQUIRED } from '../../ir/attributes.js';
import { define } from '../../ir/definition.js';
import { type Inputs, Op, type Tensors } from '../../ir/graph.js';
import { broadcastShapes } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { broadcastTo, fillSlots, tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { declareShape } from '../core/shape-tools.js';
import { fullMatcher } from './pattern.js';

const stringsOf = (x: Tensor): string[] => x.data as string[];

export class StringConcatOp extends Op<typeof StringConcatOp.definition> {
  static readonly definition = define({
    type: 'StringConcat',
    since: [20],
    inputs: ['left: string', 'right: string'],
    outputs: ['y: string'],
  });

  override setup({ left, right }: Inputs<StringConcatOp>): ValueType[] {
    return [tensorType('string', broadcastShapes([left.shape, right.shape]))];
  }

  override evaluate({ left, right }: Tensors<StringConcatOp>): Tensor[] {
    const { dims } = this.outputs[0];
    const heads = stringsOf(broadcastTo(left, dims));
    const tails = stringsOf(broadcastTo(right, dims));
    return [
      tensorOf(
        'string',
        heads.map((head, i) => head + tails[i]),
        dims,
      ),
    ];
  }
}

export class StringSplitOp extends Op<typeof StringSplitOp.definition> {
  static readonly definition = define({
    type: 'StringSplit',
    since: [20],
    inputs: ['x: string'],
    outputs: ['pieces: string', 'counts: int64'],
    attributes: { delimiter: attribute.string(), maxsplit: attribute.int() },
  });

  override setup({ x }: Inputs<StringSplitOp>): ValueType[] {
    return [tensorType('string', [...x.shape, null]), tensorType('int64', x.shape)];
  }

  /** Without a delimiter, it cuts at runs of white space, and ignores those at the ends. */
  private piecesOf(text: string): string[] {
    const { delimiter, maxsplit = -1 } = this.attrs;
    const pieces = delimiter ? text.split(delimiter) : (text.match(/\S+\s*/g) ?? []);
    if (maxsplit >= 0 && pieces.length > maxsplit) pieces.push(pieces.splice(maxsplit).join(delimiter ?? ''));
    return delimiter ? pieces : pieces.map((piece) => piece.trimEnd());
  }

  override evaluate({ x }: Tensors<StringSplitOp>): Tensor[] {
    const rows = stringsOf(x).map((text) => this.piecesOf(text));
    const counts = rows.map((row) => row.length);
    const width = counts.reduce((most, count) => Math.max(most, count), 0);
    const pieces = fillSlots('string', [...x.dims, width], (slots) => {
      for (const [i, row] of rows.entries()) for (const [j, piece] of row.entries()) slots[i * width + j] = piece;
    });
    return [pieces, tensorOf('int64', counts, x.dims)];
  }
}

export class StringNormalizerOp extends Op<typeof StringNormalizerOp.definition> {
  static readonly definition = define({
    type: 'StringNormalizer',
    since: [10],
    inputs: ['x: string'],
    outputs: ['y: string'],
    attributes: {
      case_change_action: attribute.oneOf('NONE', 'LOWER', 'UPPER')('NONE'),
      is_case_sensitive: attribute.flag(false),
      locale: attribute.string(),
      stopwords: attribute.strings([]),
    },
  });

  override setup({ x }: Inputs<StringNormalizerOp>): ValueType[] {
    declareShape(x, x.rank === 2 ? [1, null] : [null]);
    return [tensorType('string', x.shape.with(-1, null))];
  }

  /** Case follows Unicode's own rules, whatever the locale, so that results do not depend on the machine. */
  override evaluate({ x }: Tensors<StringNormalizerOp>): Tensor[] {
    const { caseChangeAction, isCaseSensitive, stopwords } = this.attrs;
    const keyOf = (word: string) => (isCaseSensitive ? word : word.toLowerCase());
    const stops = new Set(stopwords.map(keyOf));
    const words = stringsOf(x)
      .filter((word) => !stops.has(keyOf(word)))
      .map((word) => ({ NONE: word, LOWER: word.toLowerCase(), UPPER: word.toUpperCase() })[caseChangeAction]);
    if (words.length === 0) words.push('');
    return [tensorOf('string', words, x.dims.with(-1, words.length))];
  }
}

export class RegexFullMatchOp extends Op<typeof RegexFullMatchOp.definition> {
  static readonly definition = define({
    type: 'RegexFullMatch',
    since: [20],
    inputs: ['x: string'],
    outputs: ['y: bool'],
    attributes: { pattern: attribute.string(REQUIRED) },
  });

  override setup({ x }: Inputs<RegexFullMatchOp>): ValueType[] {
    // A pattern that is wrong is refused now, not on the first run.
    fullMatcher(this.attrs.pattern);
    return [tensorType('bool', x.maybeShape)];
  }

  override evaluate({ x }: Tensors<RegexFullMatchOp>): Tensor[] {
    return [tensorOf('bool', stringsOf(x).map(fullMatcher(this.attrs.pattern)), x.dims)];
  }
}
