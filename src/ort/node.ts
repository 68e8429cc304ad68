/** The entry point `onnxgrad/ort` for Node. */
import '../node.js';

export * from './api.js';
