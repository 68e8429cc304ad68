// biome-ignore-all format: one record a line reads as a table
import { tensor } from '../../../src/node.js';
import { recordOf } from '../by-name.js';
import type { OpRecord } from '../record.js';

const grams = { minGramLength: 1, maxGramLength: 2, maxSkipCount: 1, ngramCounts: [0, 2], ngramIndexes: [2, 0, 1], poolStrings: ['a', 'b', 'a', 'b'], weights: [1, 10, 100] };

export const records: OpRecord[] = [
  recordOf('StringConcat', [tensor(['a', 'ü']), tensor(['!'])], {}, { expected: ['a!', 'ü!'] }),
  recordOf('StringSplit', [tensor(['a,,b,c', 'd'])], { delimiter: ',', maxsplit: 2 }, { expected: [['a', '', 'b,c'], ['d', '', '']] }),
  recordOf('StringSplit', [tensor(['  a  b c ', ''])], { maxsplit: 1 }, { title: 'at spaces', expected: [['a', 'b c'], ['', '']] }),
  recordOf('StringNormalizer', [tensor([['The', 'cat']])], { stopwords: ['THE'], caseChangeAction: 'UPPER', locale: 'C' }, { expected: [['CAT']] }),
  recordOf('RegexFullMatch', [tensor(['ab12', 'ab', 'xab1'])], { pattern: 'ab\\d+' }, { expected: [true, false, false] }),
  ...['TF', 'IDF', 'TFIDF'].map((mode) => recordOf('TfIdfVectorizer', [tensor([['a', 'a', 'b'], ['b', 'c', 'b']])], { ...grams, mode }, { title: mode })),
];
