// A network learns the motion of a damped spring, u'' + 2δu' + ω²u = 0 with u(0) = 1 and u'(0) = 0, from that equation
// alone. The loss holds second derivatives, so training takes third ones. Run `node examples/physics-informed.mjs`.
import { adam, differentiate, Executor, GraphBuilder, Trainer, tensor } from 'onnxgrad';

const [DAMPING, FREQUENCY] = [0.5, 4];
const [POINTS, WIDTH, STEPS] = [64, 32, 4000];

const b = new GraphBuilder();
const dense = (x, name, width) =>
  b.gemm(
    x,
    b.parameter(`${name}/weight`, { dims: [x.shape[1], width], init: 'xavier' }),
    b.parameter(`${name}/bias`, { dims: [width], init: 'uniform' }),
  );
const t = b.input('t', 'float32', ['points', 1]);
const free = dense(b.tanh(dense(b.tanh(dense(b.mul(t, FREQUENCY), 'first', WIDTH)), 'second', WIDTH)), 'last', 1);
// 1 + tanh²(t) · anything meets both starting conditions.
const network = b.build({ u: b.add(b.mul(b.pow(b.tanh(t), 2), free), 1) });

// Each row of u depends on its own row of t alone, so a seed of ones gives the derivative at every point.
const withVelocity = differentiate(network, { of: ['u'], wrt: ['t'], suffix: '.d' });
const withAcceleration = differentiate(withVelocity, { of: ['t.d'], wrt: ['t'], suffix: '.dd' });

const trainer = await Trainer.create(withAcceleration, {
  loss: (b, { u, 't.d': velocity, 't.dd': acceleration }) => {
    const residual = b.sum([acceleration, b.mul(velocity, 2 * DAMPING), b.mul(u, FREQUENCY ** 2)]);
    return b.reduceMean(b.mul(residual, residual), { keepdims: false });
  },
  optimizer: adam({ learningRate: (step) => 1e-2 * 0.01 ** (step / STEPS) }),
});
const times = Array.from({ length: POINTS }, (_, i) => [(2 * i) / (POINTS - 1)]);
const ones = tensor(times.map(() => [1]));
for (let step = 0; step <= STEPS; step++) {
  const { loss } = await trainer.step({ t: tensor(times), 'u.d': ones, 't.d.dd': ones });
  if (step % (STEPS / 4) === 0) console.log(`step ${step}: mean squared residual ${loss.toPrecision(3)}`);
}

const executor = await Executor.create(network.withParameters((await trainer.snapshot()).parameters));
const { u } = await executor.run({ t: tensor(times) });
const omega = Math.sqrt(FREQUENCY ** 2 - DAMPING ** 2);
const exact = (time) =>
  Math.exp(-DAMPING * time) * (Math.cos(omega * time) + (DAMPING / omega) * Math.sin(omega * time));
const errors = times.map(([time], i) => Math.abs(u.data[i] - exact(time)));
console.log(`greatest error against the exact solution: ${Math.max(...errors).toPrecision(2)}`);
trainer.dispose();
executor.dispose();
