/** `predict` for a language model: prompts in, and what follows them out. */

import { counted } from '../../data/wording.js';
import { blaming, fail } from '../../ir/errors.js';
import { Executor } from '../../node.js';
import { configBeside, type Published } from '../published.js';
import { intakeOf } from '../task.js';
import { tokenizerOf } from '../tasks/tokens.js';
import type { Terminal } from '../terminal.js';
import { tokensAfter } from './continuation.js';
import { type Named, type PredictFlags, textsOf } from './questions.js';

const USUAL_NEW_TOKENS = 128;

/** A chat model often ends its turn with another token than its tokenizer's own, and only its configuration says which. */
async function endIdsBeside(path: string): Promise<unknown[]> {
  const configs = await Promise.all(
    ['generation_config.json', 'config.json', 'genai_config.json'].map((name) => configBeside(path, name)),
  );
  return configs.flatMap((config) => config.eos_token_id ?? (config.model as typeof config)?.eos_token_id ?? []);
}

export async function continueTexts(
  terminal: Terminal,
  published: Published,
  paths: readonly string[],
  flags: PredictFlags,
  notes: string[],
): Promise<void> {
  if (flags.classes || flags.as) fail('INVALID_ARGUMENT', '--classes and --as are not for a language model.');
  const { model, path } = published;
  const { tokenizer, maxLength, hasTemplate } = await tokenizerOf(published, flags, Infinity);
  const isChat = flags.chat ?? intakeOf(model, 'language')?.isChat ?? hasTemplate;
  const endIds = new Set([tokenizer.endId, ...(await endIdsBeside(path))]);
  const { maxTokens = USUAL_NEW_TOKENS, backend, threads } = flags;

  function promptOf({ name, text }: Named): readonly number[] {
    const { ids } = blaming(
      () => name,
      () => (isChat ? tokenizer.encodeChat([{ role: 'user', content: text }]) : tokenizer.encode(text)),
    );
    if (ids.length === 0) fail('INVALID_DATA', `${name} is empty, so there is nothing to go on from.`);
    if (ids.length >= maxLength)
      fail(
        'INVALID_DATA',
        `${name} has ${counted(ids.length, 'token')}, and the limit of ${maxLength} leaves no room.`,
      );
    return ids;
  }

  /** The text, in pieces as they come. */
  async function* piecesAfter(named: Named, executor: Executor): AsyncGenerator<string> {
    const prompt = promptOf(named);
    const room = Math.min(maxTokens, maxLength - prompt.length);
    // Some tokenizers drop the space before a text's first word, so plain text is decoded with its prompt.
    const ids = isChat ? [] : [...prompt];
    const end = ids.length + room;
    let shown = tokenizer.decode(ids).length;
    for await (const id of tokensAfter(prompt, { model, executor, tokenizer })) {
      if (endIds.has(id)) break;
      ids.push(id);
      if (ids.length === end) {
        const reason = room === maxTokens ? '--max-tokens allows more' : `the limit is ${maxLength} with the prompt`;
        notes.push(`Stopped ${named.name} after ${counted(room, 'token')}: ${reason}.`);
        break;
      }
      const text = tokenizer.decode(ids);
      // A character may take several tokens.
      if (text.endsWith('\ufffd')) continue;
      yield text.slice(shown);
      shown = text.length;
    }
    yield tokenizer.decode(ids).slice(shown);
  }

  const results: { text: string }[] = [];
  const executor = await Executor.create(model, { backend, threads });
  try {
    for await (const some of textsOf(paths, flags, 'prompt')) {
      for (const named of some) {
        if (!flags.json && results.length > 0) terminal.print('');
        let text = '';
        for await (const piece of piecesAfter(named, executor)) {
          text += piece;
          if (!flags.json) terminal.write(piece);
        }
        if (!flags.json) terminal.print('');
        results.push({ text });
      }
    }
  } finally {
    executor.dispose();
  }
  if (flags.json) terminal.json(results);
}
