/** What `onnxgrad.min.js` exports: all three entry points, in one file so that they share one registry of ops. */
export * from '../browser.js';
export * as extend from '../extend.js';
export * as ort from '../ort/browser.js';
