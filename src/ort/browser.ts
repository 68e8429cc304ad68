/** The entry point `onnxgrad/ort` for pages and their workers. */
import '../browser.js';

export * from './api.js';
export { default } from './api.js';
