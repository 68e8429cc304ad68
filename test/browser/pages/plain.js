import * as onnxgrad from './onnxgrad.min.js';
import { givenOptions, scenario } from './scenario.js';

globalThis.outcome = scenario(onnxgrad, onnxgrad.extend, onnxgrad.ort, givenOptions());
if (!globalThis.document) globalThis.outcome.then((outcome) => postMessage(outcome));
