/** The commands and their flags. Each command's code, and its libraries, load only when it runs. */
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { Command, CommanderError, Option } from 'commander';
import { OnnxgradError } from '../ir/errors.js';
import {
  count,
  list,
  notNegative,
  pattern,
  withBackend,
  withPreparation,
  withRawInputs,
  withSample,
} from './arguments.js';
import { EXIT, EXIT_CODES } from './exit-codes.js';
import { withQuantizeFlags } from './quantize/flags.js';
import type { Terminal } from './terminal.js';
import { withTrainFlags } from './train/flags.js';

/** Takes the command's arguments and then its flags. Gives the exit code. */
type Action = (terminal: Terminal, ...given: never[]) => Promise<number>;

const MODEL = ['<model>', 'an ONNX file, or hf:owner/name for one on the Hugging Face Hub'] as const;
const JSON_FLAG = ['--json', 'report as JSON'] as const;
const FORCE_FLAG = ['--force', 'allow a result to overwrite an input'] as const;

function addCommands(add: (name: string, about: string, example: string, load: () => Promise<Action>) => Command) {
  const train = add(
    'train',
    'train a model on pictures, texts, a table or arrays, and save it',
    `train --data table.csv --target churn --out churn.onnx
train resnet18.onnx --data photos/ --new-head --out pets.onnx
train hf:Xenova/all-MiniLM-L6-v2 --data reviews.csv --text review --target stars --new-head --out stars.onnx
train smollm2/model.onnx --data chats.jsonl --lora 8 --out tuned/model.onnx
train model.onnx --data images.npy --labels labels.npy --scale 1/255 --out trained.onnx`,
    async () => (await import('./commands/train.js')).train,
  );
  withTrainFlags(train.argument('[model]', `${MODEL[1]} (default: a new network for a table)`));

  const predict = add(
    'predict',
    'give the classes or the numbers for pictures, texts, a table or arrays, or go on from a prompt',
    `predict churn.onnx rows.csv --json
predict pets.onnx a.jpg b.png
predict stars.onnx --text "Never again."
predict tuned/model.onnx --text "Who founded Zorblax?"`,
    async () => (await import('./commands/predict.js')).predict,
  )
    .argument(...MODEL)
    .argument('[files...]', 'pictures, folders of them, tables, or arrays as for `run`')
    .option('--text <text...>', 'texts to classify, or for a language model to go on from')
    .option('--max-tokens <n>', 'a language model: the most tokens to add (default: 128)', count)
    .option('--chat', 'a language model: put the text in its chat template (default: as trained, else if it has one)')
    .option('--no-chat', 'a language model: go on from the text as it is')
    .option('--classes <list>', "the names of the model's classes (default: those saved with it)", list)
    .addOption(
      new Option('--as <kind>', 'how to read the output (default: as it was trained)').choices(['classes', 'numbers']),
    )
    .option(...JSON_FLAG);
  withBackend(withRawInputs(withPreparation(predict)));

  const quantize = add(
    'quantize',
    'write a smaller model, and show how far its outputs move',
    `quantize stars.onnx --to int8 --out small.onnx
quantize pets.onnx --to int8 --calibration photos/ --out small.onnx
quantize smollm2/model.onnx --to int4 --text "The capital of France is Paris." --out small.onnx`,
    async () => (await import('./commands/quantize.js')).quantize,
  );
  withQuantizeFlags(
    quantize
      .argument(...MODEL)
      .option(...JSON_FLAG)
      .option(...FORCE_FLAG),
  );

  const inspect = add(
    'inspect',
    'show what a model holds and costs, and whether it runs and trains here',
    'inspect model.onnx --dim batch=32',
    async () => (await import('./commands/inspect.js')).inspect,
  )
    .argument(...MODEL)
    .option('--all', 'list every parameter, and every float constant that is none')
    .option('--no-trial', 'do not run the model, which leaves out FLOPs and working memory')
    .option(...JSON_FLAG);
  withBackend(withSample(inspect));

  const run = add(
    'run',
    'run a model on inputs from files',
    `run model.onnx --input image.npy
run model.onnx --input input_ids=ids.npy attention_mask=1 --out results.npz`,
    async () => (await import('./commands/run.js')).run,
  )
    .argument(...MODEL)
    .option('-i, --input <[name=]file...>', '.npy, .npz, .pb, .json, .safetensors, IDX or CSV; name=3 fills an input')
    .option('-o, --out <file>', 'write .npz, .safetensors or .json; for one output, also .npy or .pb')
    .option('--output <name...>', "the values to give, inner ones too (default: the model's outputs)")
    .option('--json', 'print the outputs in full, as JSON')
    .option(...FORCE_FLAG);
  withBackend(withPreparation(run));

  add(
    'grad',
    'write a model that also computes gradients',
    'grad model.onnx --of logits --wrt input --out saliency.onnx',
    async () => (await import('./commands/grad.js')).grad,
  )
    .argument(...MODEL)
    .requiredOption('-o, --out <file>', 'where to write the gradient model')
    .option('--of <name...>', 'the values to differentiate (default: the float outputs)')
    .option('--wrt <name...>', 'inputs, weights or inner values to differentiate by (default: the weights)')
    .option('--suffix <text>', 'ends the name of each new input and output', '.grad')
    .option(...JSON_FLAG)
    .option(...FORCE_FLAG);

  add(
    'draw',
    'draw a model, its gradient or its training step',
    'draw model.onnx --show step --out step.svg',
    async () => (await import('./commands/draw.js')).draw,
  )
    .argument(...MODEL)
    .option('-o, --out <file>', 'an .svg or .dot file (default: standard output)')
    .addOption(new Option('--format <name>', 'the format (default: by --out, else svg)').choices(['svg', 'dot']))
    .addOption(new Option('--show <what>', 'what to draw').choices(['model', 'grad', 'step']).default('model'))
    .option('--depth <n>', 'fold scopes below this depth (default: as deep as stays readable)', count)
    .option('--open <pattern>', 'do not fold the nodes whose scope or name matches', pattern)
    .option('--all', 'draw every node, shape arithmetic too')
    .option(...FORCE_FLAG);

  const profile = add(
    'profile',
    'time each kernel of a run or a training step',
    'profile model.onnx --train --dim batch=64 --trace trace.json',
    async () => (await import('./commands/profile.js')).profile,
  )
    .argument(...MODEL)
    .option('--train', 'time a training step with Adam')
    .option('--top <n>', 'how many kernels to list', count, 20)
    .option('--trace <file>', 'write a Chrome trace, for Perfetto or chrome://tracing')
    .option(...JSON_FLAG)
    .option(...FORCE_FLAG);
  withBackend(withSample(profile));

  add(
    'test',
    "run folders in ONNX's backend-test layout",
    'test cases/ --backend native,reference --only conv',
    async () => (await import('./commands/test.js')).test,
  )
    .argument('<folders...>', 'each holds model.onnx and test_data_set_N, or more such folders')
    .option('--backend <list>', 'one backend, or two to name the first node at which they differ', list)
    .option('--threads <n>', 'how many threads', count)
    .option('--no-fallback', 'fail a case that the backend has no kernel for')
    .option('--only <pattern>', 'run only the cases whose names match', pattern)
    .option('--skip <pattern>', 'leave out the cases whose names match', pattern)
    .option('--rtol <x>', "relative tolerance (default: the case's data.json, else 1e-3)", notNegative)
    .option('--atol <x>', "absolute tolerance (default: the case's data.json, else 1e-7)", notNegative)
    .option(...JSON_FLAG);

  add(
    'types',
    "write TypeScript types for a model's inputs and outputs",
    'types model.onnx --out model.d.ts',
    async () => (await import('./commands/types.js')).types,
  )
    .argument(...MODEL)
    .option('-o, --out <file>', 'where to write them (default: standard output)')
    .option(...FORCE_FLAG);

  add(
    'backends',
    'show which backends work here, and how to mend the others',
    'backends --json',
    async () => (await import('./commands/backends.js')).backends,
  ).option(...JSON_FLAG);
}

function report(error: unknown, terminal: Terminal, asJson: boolean): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.done : EXIT.usage;
  const isCoded = error instanceof OnnxgradError;
  const code = isCoded ? error.code : 'INTERNAL';
  const message = isCoded ? error.message : `${error}. This is a fault of onnxgrad: --stack shows where.`;
  terminal.note(`onnxgrad: ${message} [${code}]`);
  if (asJson) terminal.json({ error: { code, message } });
  return isCoded ? EXIT_CODES[error.code] : EXIT.bug;
}

/** Gives the exit code. */
export async function main(args: readonly string[], terminal: Terminal): Promise<number> {
  const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };
  const program = new Command('onnxgrad')
    .description('Train, differentiate, run and look into ONNX models.')
    .version(version)
    .option('--stack', 'show the stack trace of an error')
    .exitOverride()
    .configureOutput({ writeOut: (text) => terminal.out.write(text), writeErr: (text) => terminal.err.write(text) });
  let exitCode = EXIT.done;
  let asJson = false;
  addCommands((name, about, examples, load) =>
    program
      .command(name)
      .description(about)
      .showHelpAfterError(`See onnxgrad ${name} --help.`)
      .addHelpText('after', `\nExample:\n${examples.replace(/^/gm, '  onnxgrad ')}`)
      .action(async function (this: Command, ...given: unknown[]) {
        asJson = this.opts().json === true;
        const carryOut = async () => {
          const [model] = given;
          if (typeof model === 'string' && model.startsWith('hf:') && !existsSync(model))
            given[0] = await (await import('./hub.js')).fetchModel(terminal, model);
          exitCode = await (await load())(terminal, ...(given as never[]));
        };
        await (this.opts().mpi ? (await import('./train/ranks.js')).onEveryRank(terminal, carryOut) : carryOut());
      }),
  );
  try {
    await program.parseAsync(args, { from: 'user' });
    return exitCode;
  } catch (error) {
    if (program.opts().stack) terminal.note(String((error as Error).stack));
    return report(error, terminal, asJson);
  }
}
