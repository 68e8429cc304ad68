/** In every test, each plan's graph has to verify after each pass. */
import { verify } from '../src/ir/verify.js';
import { passObservers } from '../src/passes/optimize.js';

if (!passObservers.includes(verify)) passObservers.push(verify);
