/** GELU as exporters write it before opset 20, exact or by tanh. */
import { any, commuted, either, near, node, type Pattern, type Rule } from './pattern.js';

const x = any('x', ({ maybeShape }) => !!maybeShape?.length);
const times = (a: Pattern, b: Pattern) => commuted('Mul', a, b);

function gelu(approximate: 'none' | 'tanh', curve: Pattern): Rule {
  const raised = commuted('Add', curve, near(1));
  const half = near(0.5);
  return {
    pattern: either(times(times(x, raised), half), times(times(x, half), raised), times(times(raised, half), x)),
    replace: (b, captures) => b.gelu(captures.x, { approximate }),
  };
}

const cube = either(node('Pow', [x, near(3)]), times(times(x, x), x));

export const GELU_RULES = [
  gelu('none', node('Erf', [either(node('Div', [x, near(Math.SQRT2)]), times(x, near(Math.SQRT1_2)))])),
  gelu('tanh', node('Tanh', [times(commuted('Add', x, times(cube, near(0.044715))), near(Math.sqrt(2 / Math.PI)))])),
];
