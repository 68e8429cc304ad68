// The calls of each piece of real work. Both sides of a contest make the same ones, and no size comes twice.
import { Random } from '../../dist/ir/random.js';

const sizeOf = (dims) => dims.reduce((size, dim) => size * dim, 1);
const integers = (dims, at) => ({
  type: 'int64',
  dims,
  data: BigInt64Array.from({ length: sizeOf(dims) }, (_, i) => BigInt(at(i))),
});
const floats = (dims) => ({
  type: 'float32',
  dims,
  data: Float32Array.from({ length: sizeOf(dims) }, (_, i) => Math.sin(1.7 * i)),
});
const tokens = (dims, start = 0) => integers(dims, (i) => 1000 + ((37 * (start + i)) % 9000));
const ones = (dims) => integers(dims, () => 1);
const span = (first, last) => Array.from({ length: last - first + 1 }, (_, i) => first + i);

/** Each pair of a batch size and a length once, in a seeded order. */
export function shuffledSizes([fewest, most], [shortest, longest]) {
  const random = new Random(1);
  return span(fewest, most)
    .flatMap((batch) => span(shortest, longest).map((length) => ({ dims: [batch, length], order: random.uniform() })))
    .sort((a, b) => a.order - b.order)
    .map(({ dims }) => dims);
}

export const sentences = (dims) => ({
  input_ids: tokens(dims),
  attention_mask: ones(dims),
  token_type_ids: integers(dims, () => 0),
});

export const text = (dims) => ({ input_ids: tokens(dims), attention_mask: ones(dims), labels: tokens(dims) });
export const series = ([batch, length], features) => ({
  x: floats([batch, length, features]),
  label: integers([batch], (i) => i % 2),
});

const emptyCaches = (names, heads) =>
  Object.fromEntries(names.filter((name) => name.startsWith('past')).map((name) => [name, floats([1, heads, 0, 64])]));
const presentOf = (name) => name.replace('past_key_values', 'present');
/** A longer prompt goes in by parts, so that its logits do not decide the peak memory. */
const LONGEST_PART = 128;

// Each takes a session, and yields calls. A call runs it once, and gives the data to check.
export const INFERENCE = {
  *embed({ run }) {
    for (const dims of shuffledSizes([1, 4], [8, 68])) {
      const feeds = sentences(dims);
      yield async () => (await run(feeds)).last_hidden_state.data;
    }
  },

  *prompt({ run, inputNames }) {
    for (const dims of shuffledSizes([1, 1], [180, 260])) {
      const feeds = { input_ids: tokens(dims), attention_mask: ones(dims), ...emptyCaches(inputNames, 3) };
      yield async () => (await run(feeds)).logits.data;
    }
  },

  /** The first call is the prompt. */
  *decode({ run, inputNames, keepsCache }, { promptLength }) {
    let cache = keepsCache ? {} : emptyCaches(inputNames, 3);
    let total = 0;
    const step = async (count) => {
      const feeds = { input_ids: tokens([1, count], total), attention_mask: ones([1, total + count]), ...cache };
      total += count;
      const results = await run(feeds);
      cache = Object.fromEntries(Object.keys(cache).map((name) => [name, results[presentOf(name)]]));
      return results.logits.data;
    };
    yield async () => {
      while (total < promptLength) await step(Math.min(LONGEST_PART, promptLength - total));
      return step(1);
    };
    for (;;) yield () => step(1);
  },

  /** Whisper's merged decoder, over half a minute of sound. Its first call fills the cache of the encoder's keys. */
  *transcribe({ run, inputNames }) {
    const cache = emptyCaches(inputNames, 6);
    const encoded = floats([1, 1500, 384]);
    for (let total = 0; ; total++) {
      const flag = { type: 'bool', dims: [1], data: Uint8Array.of(Number(total > 0)) };
      yield async () => {
        const results = await run({
          input_ids: tokens([1, 1], total),
          encoder_hidden_states: encoded,
          use_cache_branch: flag,
          ...cache,
        });
        for (const name of Object.keys(cache))
          if (total === 0 || name.includes('decoder')) cache[name] = results[presentOf(name)];
        return results.logits.data;
      };
    }
  },

  /** Whisper's encoder always takes half a minute of sound. */
  *listen({ run }) {
    const spectrum = floats([1, 80, 3000]);
    // As in speech, neighbours are alike. On noise, the rounding of either side swamps the result.
    const feeds = { input_features: { ...spectrum, data: spectrum.data.map((_, i) => Math.sin(i / 40) / 2) } };
    for (;;) yield async () => (await run(feeds)).last_hidden_state.data;
  },

  /** Its input has one size. */
  *classify({ run }) {
    const feeds = { input: floats([1, 3, 224, 224]) };
    for (;;) yield async () => Object.values(await run(feeds))[0].data;
  },
};
