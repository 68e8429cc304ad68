/** From texts and chats to tokens, by a model's own `tokenizer.json` and chat template. */
import { blamingLater, fail, OnnxgradError, quote } from '../ir/errors.js';
import { checkKeys } from '../ir/options.js';
import { Tensor } from '../ir/tensor.js';
import { parseObject } from '../train/formats/safetensors.js';
import { IGNORED_LABEL } from '../train/losses/language.js';
import { checkCount } from '../train/settings.js';
import { openFile, textDecoder, wholeOf } from './files.js';

/** The contents of a model's files. */
export interface TokenizerFiles {
  /** `tokenizer.json` */
  readonly tokenizer: object;
  /** `tokenizer_config.json` */
  readonly config?: object;
  /** `chat_template.jinja`, which older models have in their config. */
  readonly chatTemplate?: string;
}

/** One turn of a chat. */
export interface Message {
  readonly role: string;
  readonly content: string;
}

/** The tokens of one text or chat. */
export interface Tokens {
  readonly ids: readonly number[];
  /** For a language model: the ids again, with -100 for those that it is not to learn. */
  readonly labels?: readonly number[];
}

/** What is used of the library's class, whose typings do not load in a Node project. */
interface Vocabulary {
  encode(text: string, options: { add_special_tokens: boolean }): { ids: number[] };
  decode(ids: number[], options: { skip_special_tokens: boolean; clean_up_tokenization_spaces: boolean }): string;
  token_to_id(token: string): number | undefined;
}

type Render = (variables: Record<string, unknown>) => string;
type Config = Readonly<Record<string, unknown>>;

function inLibrary<T>(code: 'INVALID_FILE' | 'INVALID_DATA', doing: string, work: () => T): T {
  try {
    return work();
  } catch (cause) {
    throw new OnnxgradError(code, `${doing}: ${(cause as Error).message}`, { cause });
  }
}

export function templateIn({ chatTemplate, config }: TokenizerFiles): string | undefined {
  const given = chatTemplate ?? (config as Config | undefined)?.chat_template;
  return Array.isArray(given)
    ? given.find(({ name }) => name === 'default')?.template
    : ((given as string) ?? undefined);
}

function readText(path: string): Promise<string> {
  return blamingLater(
    () => quote(path),
    async () => textDecoder()(await wholeOf(await openFile(path))),
  );
}

/** Nothing for a file that cannot be had. */
const readOptional = (path: string): Promise<string | undefined> =>
  readText(path).catch((error) => (error.code === 'IO_ERROR' ? undefined : Promise.reject(error)));

export async function readTokenizerFiles(folder: string): Promise<TokenizerFiles> {
  const at = (name: string) => `${folder.replace(/[/\\]$/, '')}/${name}`;
  const config = await readOptional(at('tokenizer_config.json'));
  return {
    tokenizer: parseObject(await readText(at('tokenizer.json')), quote(at('tokenizer.json'))),
    config: parseObject(config ?? '{}', quote(at('tokenizer_config.json'))),
    chatTemplate: await readOptional(at('chat_template.jinja')),
  };
}

/** A Hugging Face tokenizer, with its chat template. */
export class Tokenizer {
  /** The token that ends a text, if it has one. */
  readonly endId: number | undefined;
  readonly #vocabulary: Vocabulary;
  readonly #render: Render | undefined;
  /** Such as `eos_token`, which templates use. */
  readonly #specials: Readonly<Record<string, string>>;
  readonly #padId: number;

  private constructor(vocabulary: Vocabulary, config: Config, render: Render | undefined) {
    const specials = Object.entries(config).filter(([key, token]) => key.endsWith('_token') && token);
    this.#specials = Object.fromEntries(specials.map(([key, token]) => [key, (token as Message).content ?? token]));
    this.#vocabulary = vocabulary;
    this.#render = render;
    this.endId = vocabulary.token_to_id(this.#specials.eos_token);
    this.#padId = vocabulary.token_to_id(this.#specials.pad_token) ?? this.endId ?? 0;
  }

  /** From the folder that holds `tokenizer.json`, which in a browser is a URL, or from the files' contents. */
  static async load(source: string | TokenizerFiles): Promise<Tokenizer> {
    const files = typeof source === 'string' ? await readTokenizerFiles(source) : source;
    checkKeys('Tokenizer.load', files, ['tokenizer', 'config', 'chatTemplate']);
    const config = (files.config ?? {}) as Config;
    const library = await import('@huggingface/tokenizers');
    const vocabulary = inLibrary(
      'INVALID_FILE',
      'The tokenizer cannot be used',
      () => new library.Tokenizer(files.tokenizer, config),
    );
    const text = templateIn(files);
    if (text === undefined) return new Tokenizer(vocabulary, config, undefined);
    const { Template } = await import('@huggingface/jinja');
    let template: InstanceType<typeof Template> | undefined;
    return new Tokenizer(vocabulary, config, (variables) => {
      // Only now, so that a template that cannot be read does not stand in the way of plain text.
      template ??= new Template(text);
      return template.render(variables);
    });
  }

  /** The ids of a text, with the special tokens around it. Past `maxLength`, the text is cut, and those stay. */
  encode(text: string, options: { readonly maxLength?: number } = {}): Tokens {
    checkKeys('encode', options, ['maxLength']);
    if (typeof text !== 'string') fail('INVALID_DATA', `encode takes a string, not ${text}.`);
    const { ids } = this.#vocabulary.encode(text, { add_special_tokens: true });
    if (options.maxLength === undefined || ids.length <= checkCount('maxLength', options.maxLength)) return { ids };
    const bare = this.#plain(text);
    const start = ids.findIndex((_, place) => bare.every((id, i) => id === ids[place + i]));
    const kept = options.maxLength - (ids.length - bare.length);
    if (kept < 1)
      fail('INVALID_ARGUMENT', `A length of ${options.maxLength} leaves no room beside the special tokens.`);
    return { ids: ids.toSpliced(start + kept, bare.length - kept) };
  }

  #plain(text: string): number[] {
    return this.#vocabulary.encode(text, { add_special_tokens: false }).ids;
  }

  #chatText(messages: readonly Message[], opensReply: boolean): string {
    const render =
      this.#render ?? fail('INVALID_DATA', 'The tokenizer has no chat template, so it takes plain text only.');
    return inLibrary('INVALID_DATA', 'The chat template refuses it', () =>
      render({ ...this.#specials, messages, add_generation_prompt: opensReply }),
    );
  }

  /**
   * The ids of a chat in the model's template, and labels that count the assistant's turns alone. A chat that ends with
   * another's turn is a prompt, and gets the start of the reply.
   */
  encodeChat(messages: readonly Message[]): Required<Tokens> {
    const isMessage = (one: Partial<Message> | null) =>
      typeof one?.role === 'string' && typeof one.content === 'string';
    if (!Array.isArray(messages) || messages.length === 0 || !messages.every(isMessage))
      fail('INVALID_DATA', 'A chat is a list of messages, such as {"role": "user", "content": "Hello"}.');
    const text = this.#chatText(messages, messages.at(-1).role !== 'assistant');
    const ids: number[] = [];
    const labels: number[] = [];
    let done = 0;
    // Each part by itself, so that a reply starts on the tokens that a prompt ends with.
    const addUpTo = (prefix: string, isLearnt: boolean) => {
      if (!text.startsWith(prefix) || prefix.length < done)
        fail('INVALID_DATA', 'The chat template rewrites earlier turns, so the replies cannot be told from the rest.');
      for (const id of this.#plain(text.slice(done, prefix.length))) {
        ids.push(id);
        labels.push(isLearnt ? id : IGNORED_LABEL);
      }
      done = prefix.length;
    };
    for (const [turn, { role }] of messages.entries()) {
      if (role !== 'assistant' || turn === 0) continue;
      addUpTo(this.#chatText(messages.slice(0, turn), true), false);
      addUpTo(this.#chatText(messages.slice(0, turn + 1), false), true);
    }
    addUpTo(text, false);
    return { ids, labels };
  }

  /** The text of some ids, without special tokens. */
  decode(ids: readonly number[]): string {
    if (ids.length === 0) return '';
    return this.#vocabulary.decode([...ids], { skip_special_tokens: true, clean_up_tokenization_spaces: false });
  }

  /** `input_ids`, `attention_mask`, and `labels` if the examples have them, padded at the end to the longest. */
  pad(examples: readonly Tokens[], options: { readonly length?: number } = {}): Record<string, Tensor<'int64'>> {
    checkKeys('pad', options, ['length']);
    const length = examples.reduce((most, { ids }) => Math.max(most, ids.length), options.length ?? 1);
    const stack = (filler: number, pick: (example: Tokens) => readonly number[]) => {
      const data = new BigInt64Array(examples.length * length).fill(BigInt(filler));
      for (const [row, example] of examples.entries()) data.set(pick(example).map(BigInt), row * length);
      return new Tensor('int64', data, [examples.length, length]);
    };
    return {
      input_ids: stack(this.#padId, ({ ids }) => ids),
      attention_mask: stack(0, ({ ids }) => ids.map(() => 1)),
      ...(examples.some(({ labels }) => labels) && { labels: stack(IGNORED_LABEL, ({ labels = [] }) => labels) }),
    };
  }
}
