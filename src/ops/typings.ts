/** Brings each family's builder methods into the published typings, which keep only imports that a type needs. */
export type {} from './conv/index.js';
export type {} from './core/index.js';
export type {} from './elementwise/index.js';
export type {} from './indexing/index.js';
export type {} from './linear/index.js';
export type {} from './loss/index.js';
export type {} from './pool/index.js';
export type {} from './random/index.js';
export type {} from './reduce/index.js';
export type {} from './shape/index.js';
