/** What `onnxgrad/data` exports, in Node and in the browser. */
export { readArrays } from './arrays.js';
export type { Batches, BatchOptions } from './batches.js';
export { Examples } from './examples.js';
export type { FileSource } from './files.js';
export { type ImageOptions, imageFolder, readImages } from './images.js';
export { readTable } from './table.js';
export { type Message, Tokenizer, type TokenizerFiles, type Tokens } from './tokenizer.js';
