/** The entry point `onnxgrad/ort` for Node. */
import '../node.js';

export * from './api.js';
export { default } from './api.js';
