// Two ops of your own. Node 22.18 and later run this file as it is: `node examples/custom-op.ts`.
import {
  adam,
  checkGradients,
  encodeModel,
  GraphBuilder,
  loadModel,
  Tensor,
  Trainer,
  tensor,
  type Value,
} from 'onnxgrad';
import {
  attribute,
  define,
  ElementWiseOp,
  FLOAT,
  forwardIn,
  type GradInputs,
  GradOp,
  gradOut,
  type Inputs,
  type MethodsOf,
  Op,
  registerOps,
  type Scalar,
  type Tensors,
  type ValueType,
} from 'onnxgrad/extend';

/** x + sin²(αx) / α. A scalar formula is a compiled kernel on every backend, and fuses with its neighbours. */
class SnakeOp extends ElementWiseOp<typeof SnakeOp.definition> {
  static readonly definition = define({
    domain: 'com.example',
    type: 'Snake',
    since: [1],
    inputs: ['x: T'],
    outputs: ['y: T'],
    types: { T: FLOAT },
    attributes: { alpha: attribute.float(1) },
  });

  override scalar([x]: readonly Scalar[]): Scalar {
    const { alpha } = this.attrs;
    return x.add(x.mul(alpha).unary('sin').square().div(alpha));
  }

  protected override derivatives([x]: readonly Scalar[], _y: Scalar, dy: Scalar): Scalar[] {
    const wave = x.mul(2 * this.attrs.alpha).unary('sin');
    return [dy.mul(wave.add(1))];
  }
}

/** The logarithm of the gamma function, for x > 0. ONNX has nothing like it, so its kernel is plain TypeScript. */
class LogGammaOp extends Op<typeof LogGammaOp.definition> {
  static readonly definition = define({
    domain: 'com.example',
    type: 'LogGamma',
    since: [1],
    inputs: ['x: T'],
    outputs: ['y: T'],
    types: { T: ['float32', 'float64'] },
  });

  override setup({ x }: Inputs<LogGammaOp>): ValueType[] {
    return [x.type];
  }

  override evaluate({ x }: Tensors<LogGammaOp>): Tensor[] {
    const logGamma = (z: number): number =>
      z < STIRLING_FROM
        ? logGamma(z + 1) - Math.log(z)
        : (z - 0.5) * Math.log(z) - z + Math.log(2 * Math.PI) / 2 + 1 / (12 * z) - 1 / (360 * z ** 3);
    return [new Tensor(x.type, Array.from(x.data as Float32Array, logGamma), x.dims)];
  }

  override getGradOps(): GradOp[] {
    return [new LogGammaGradOp(this)];
  }
}

/** From here up, a few terms of Stirling's series are as exact as float32. */
const STIRLING_FROM = 8;

class LogGammaGradOp extends GradOp<LogGammaOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), x: forwardIn(0) };
  }

  override gradOutToNonGradIn(): number[] {
    return [0];
  }

  /** The digamma function: ψ(x) = ψ(x + 1) - 1/x, and ψ(z) ≈ log z - 1/2z - 1/12z² + 1/120z⁴ for a large z. */
  override expand(b: GraphBuilder, { dy, x }: GradInputs<LogGammaGradOp>): Value[] {
    const steps = Array.from({ length: STIRLING_FROM }, (_, step) => b.reciprocal(b.add(x, step)));
    const z = b.add(x, STIRLING_FROM);
    const series = [b.div(1 / 2, z), b.div(1 / 12, b.pow(z, 2)), b.div(-1 / 120, b.pow(z, 4))];
    return [b.mul(dy, b.sub(b.log(z), b.sum([...steps, ...series])))];
  }
}

const OPS = [SnakeOp, LogGammaOp] as const;
registerOps(OPS);
declare module 'onnxgrad/extend' {
  interface OpMethods extends MethodsOf<typeof OPS> {}
}

const b = new GraphBuilder();
const scaled = b.mul(b.input('x', 'float32', ['n']), b.parameter('scale', tensor(1.5)));
const built = b.build({ y: b.logGamma(b.snake(scaled, { alpha: 2 })) });

const loaded = await loadModel(encodeModel(built));
console.log(String(loaded));
const { passed } = await checkGradients(loaded, { x: tensor([0.5, 1, 4]) });
console.log(`Gradients match finite differences: ${passed}`);

// The gamma function is least near 1.46, where its logarithm is -0.121.
const trainer = await Trainer.create(loaded, {
  loss: (b, { y }) => b.reduceMean(y, { keepdims: false }),
  optimizer: adam({ learningRate: 0.05 }),
  trainable: ['scale'],
});
let loss = Number.NaN;
for (let step = 0; step < 100; step++) ({ loss } = await trainer.step({ x: tensor([1]) }));
console.log(`Trained to a loss of ${loss.toFixed(3)}`);
trainer.dispose();
