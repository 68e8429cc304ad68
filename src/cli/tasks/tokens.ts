/** A model's tokenizer, and the feeds that tokens become. */
import { dirname } from 'node:path';
import { readTokenizerFiles, Tokenizer, type TokenizerFiles, type Tokens, templateIn } from '../../data/tokenizer.js';
import { counted } from '../../data/wording.js';
import { fail, quote } from '../../ir/errors.js';
import type { Model } from '../../ir/model.js';
import type { Tensor } from '../../ir/tensor.js';
import { numbersOf, tensorOf, zeros } from '../../ir/tensor-tools.js';
import { parseObject } from '../../toolkit.js';
import { formatPort, typeOf } from '../data/examples.js';
import { configBeside, type Published, pathBeside } from '../published.js';
import { TOKENIZER_KEY } from '../task.js';

export interface TokenFlags {
  readonly tokenizer?: string;
  readonly maxLength?: number;
}

export const takesTokens = ({ inputs }: Model): boolean => inputs.some(({ name }) => name === 'input_ids');

export const hasTokenizer = ({ model, path }: Published, flags: TokenFlags): boolean =>
  !!flags.tokenizer || model.metadata.has(TOKENIZER_KEY) || !!pathBeside(path, 'tokenizer.json');

async function filesOf({ model, path }: Published, flags: TokenFlags): Promise<TokenizerFiles> {
  if (flags.tokenizer) return readTokenizerFiles(flags.tokenizer.replace(/(^|[/\\])tokenizer\.json$/, '$1.'));
  const saved = model.metadata.get(TOKENIZER_KEY);
  if (saved) return parseObject(saved, `The model's metadata ${quote(TOKENIZER_KEY)}`) as unknown as TokenizerFiles;
  const beside = pathBeside(path, 'tokenizer.json');
  if (!beside) fail('IO_ERROR', `There is no tokenizer.json beside ${quote(path)}. Name its folder with --tokenizer.`);
  return readTokenizerFiles(dirname(beside));
}

const fixedLengthOf = ({ inputs }: Model): number | undefined => {
  const length = inputs.find(({ name }) => name === 'input_ids')?.shape?.[1];
  return typeof length === 'number' ? length : undefined;
};

/** `usualLength` is what texts are cut to without a flag, unless the model takes less. */
export async function tokenizerOf(published: Published, flags: TokenFlags, usualLength: number) {
  if (!takesTokens(published.model))
    fail('INVALID_ARGUMENT', 'Text needs a model with an input "input_ids", and this one has none.');
  const files = await filesOf(published, flags);
  const config = await configBeside(published.path, 'config.json');
  const limits = [
    fixedLengthOf(published.model),
    (files.config as { model_max_length?: number } | undefined)?.model_max_length,
    config.max_position_embeddings ?? config.n_positions,
  ];
  const limit = Math.min(...limits.filter((x) => typeof x === 'number'));
  if ((flags.maxLength ?? 0) > limit)
    fail('INVALID_ARGUMENT', `--max-length ${flags.maxLength} is past the ${limit} tokens that the model takes.`);
  return {
    tokenizer: await Tokenizer.load(files),
    maxLength: flags.maxLength ?? Math.min(limit, usualLength),
    hasTemplate: templateIn(files) !== undefined,
    metadata: { [TOKENIZER_KEY]: JSON.stringify(files) },
  };
}

/** The model's inputs, and `labels` if the examples have them. */
export function tokenFeeds(model: Model, tokenizer: Tokenizer, examples: readonly Tokens[]): Record<string, Tensor> {
  const { labels, ...padded }: Record<string, Tensor> = tokenizer.pad(examples, { length: fixedLengthOf(model) });
  const { dims, size } = padded.input_ids;
  const feeds = model.inputs.map((port): [string, Tensor] => {
    const type = typeOf(port);
    const x = padded[port.name];
    if (Object.hasOwn(padded, port.name)) return [port.name, x.type === type ? x : tensorOf(type, numbersOf(x), dims)];
    if (port.name === 'token_type_ids') return [port.name, zeros(type, dims)];
    if (port.name === 'position_ids')
      return [
        port.name,
        tensorOf(
          type,
          new Int32Array(size).map((_, i) => i % dims[1]),
          dims,
        ),
      ];
    return fail('INVALID_FEED', `Text cannot feed the input ${quote(port.name)}, ${formatPort(port)}.`);
  });
  return { ...Object.fromEntries(feeds), ...(labels && { labels }) };
}

/** Counts the texts that are cut, for one note on all of them. */
export class Cuts {
  #count = 0;
  #first = '';

  constructor(readonly maxLength: number) {}

  add(place: string): void {
    if (this.#count++ === 0) this.#first = place;
  }

  encode(tokenizer: Tokenizer, text: string, placeOf: () => string): Tokens {
    const whole = tokenizer.encode(text);
    if (whole.ids.length <= this.maxLength) return whole;
    this.add(placeOf());
    return tokenizer.encode(text, { maxLength: this.maxLength });
  }

  get notes(): string[] {
    return this.#count === 0
      ? []
      : [`Cut ${counted(this.#count, 'text')} to ${this.maxLength} tokens. The first is ${this.#first}.`];
  }
}
