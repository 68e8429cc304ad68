/**
 * The loop language that every fast kernel is written in, once.
 *
 *     const scale = defineKernel('scale', '', { x: reads('float32'), y: writes('float32'), by: 'float32' },
 *       (k, { x, y, by }) =>
 *         k.forSpans(k.begin, k.end, k.target.lanes, (i, span) => y.store(i, x.load(i, span).mul(by), span)));
 */
export { fma } from '../math/marks.js';
export type { KernelBuilder, Link, Subroutine } from './builder.js';
export * from './kernel.js';
export { hasVectors, vectorizes } from './lower.js';
export { type Index, ONE_ELEMENT, type Pointer, type Span } from './pointer.js';
export type { Local } from './statements.js';
export * from './target.js';
