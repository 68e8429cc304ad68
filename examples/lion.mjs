// An optimizer of one's own: Lion (Chen et al., 2023), which moves each weight by the sign of its smoothed gradient.
import { defineOptimizer } from 'onnxgrad/extend';

export const lion = defineOptimizer(
  'lion',
  { learningRate: 1e-4, weightDecay: 0, betas: [0.9, 0.99] },
  ({ weightDecay, betas: [fast, slow] }) => ({
    slots: { mean: 0 },
    begin(b, clock) {
      const blend = (past, gradient, beta) => b.add(b.mul(past, beta), b.mul(gradient, 1 - beta));
      const kept = b.sub(1, b.mul(clock.rate, weightDecay));
      return (weight, gradient, slots) => {
        slots.mean = blend(slots.mean, gradient, slow);
        // This is the paper's blend of the old mean by `fast`. Made from the new one, the whole update is one kernel.
        const direction = b.sign(blend(slots.mean, gradient, fast / slow));
        return b.sub(b.mul(weight, kept), b.mul(direction, clock.rate));
      };
    },
  }),
);
