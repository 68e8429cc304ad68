import * as onnxgrad from 'onnxgrad';
import * as extend from 'onnxgrad/extend';
import ort from 'onnxgrad/ort';
import { givenOptions, scenario } from './scenario.js';

globalThis.outcome = scenario(onnxgrad, extend, ort, givenOptions());
