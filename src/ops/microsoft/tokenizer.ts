import { attribute, REQUIRED } from '../../ir/attributes.js';
import { define } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors } from '../../ir/graph.js';
import { repeat } from '../../ir/shape.js';
import { checkDims, type Tensor } from '../../ir/tensor.js';
import { tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { nextCharacter, searcher } from '../text/pattern.js';
import { MICROSOFT } from './domain.js';

type Splitter = (text: string) => string[];

const MARKS = { start: '\x02', end: '\x03' };

function matchesOf(pattern: string, isToken: (text: string) => boolean): Splitter {
  const search = searcher(pattern);
  return (text) => {
    const tokens: string[] = [];
    for (let match = search(text, 0); match; ) {
      const token = text.slice(match.start, match.end);
      const isTaken = isToken(token);
      if (isTaken) tokens.push(token);
      match = search(text, isTaken ? match.end : nextCharacter(text, match.start));
    }
    return tokens;
  };
}

/** What lies between the matches. One that is empty takes a character with it, as in onnxruntime. */
function gapsOf(pattern: string, isToken: (text: string) => boolean): Splitter {
  const search = searcher(pattern);
  return (text) => {
    const pieces: string[] = [];
    let from = 0;
    for (let match = search(text, 0); match; match = search(text, from)) {
      pieces.push(text.slice(from, match.start));
      from = match.end > match.start ? match.end : nextCharacter(text, match.start);
    }
    return [...pieces, text.slice(from)].filter(isToken);
  };
}

/** The words of each string, on a new last axis. scikit-learn's vectorizers of text start with it. */
export class TokenizerOp extends Op<typeof TokenizerOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'Tokenizer',
    inputs: ['x: string'],
    outputs: ['y: string'],
    attributes: {
      mark: attribute.flag(REQUIRED),
      mincharnum: attribute.int(REQUIRED),
      pad_value: attribute.string(REQUIRED),
      separators: attribute.strings(),
      tokenexp: attribute.string(),
    },
  });

  private splitter(): Splitter {
    const { separators, tokenexp, mincharnum } = this.attrs;
    if (!separators?.length === !tokenexp) fail('INVALID_ATTRIBUTE', 'it needs either "separators" or "tokenexp".');
    if (mincharnum < 1) fail('INVALID_ATTRIBUTE', `"mincharnum" must be 1 or more, not ${mincharnum}.`);
    const isToken = (text: string) => [...text].length >= mincharnum;
    if (tokenexp === '.' || (separators?.length === 1 && separators[0] === ''))
      return (text) => [...text].filter(isToken);
    if (tokenexp) return matchesOf(tokenexp, isToken);
    const splitters = (separators ?? []).map((pattern) => gapsOf(pattern, isToken));
    return (text) => splitters.reduce((pieces, split) => pieces.flatMap(split), [text]);
  }

  override setup({ x }: Inputs<TokenizerOp>): ValueType[] {
    this.splitter();
    if (x.rank < 1 || x.rank > 2) fail('SHAPE_MISMATCH', 'it takes a vector or a matrix of strings.');
    return [tensorType('string', [...x.shape, null])];
  }

  override evaluate({ x }: Tensors<TokenizerOp>): Tensor[] {
    const { mark, padValue } = this.attrs;
    const found = (x.data as string[]).map(this.splitter());
    const isMarked = mark && found.some((tokens) => tokens.length > 0);
    const rows = isMarked ? found.map((tokens) => [MARKS.start, ...tokens, MARKS.end]) : found;
    const width = rows.reduce((most, { length }) => Math.max(most, length), 0);
    const dims = [...x.dims, width];
    checkDims('string', dims);
    return [
      tensorOf(
        'string',
        rows.flatMap((row) => [...row, ...repeat(padValue, width - row.length)]),
        dims,
      ),
    ];
  }
}
