import { type Command, Option } from 'commander';
import { pattern, withBackend, withPreparation, withRawInputs } from '../arguments.js';

export function withQuantizeFlags(command: Command): Command {
  command
    .addOption(new Option('--to <type>', "the weights' type").choices(['int8', 'int4', 'float16']).default('int8'))
    .requiredOption('-o, --out <file>', 'where to write the smaller model')
    .option('--calibration <file...>', 'typical inputs, as for `predict`: makes int8 static, which convolutions need')
    .option('--exclude <pattern>', 'leave the weights whose names or modules match as they are', pattern)
    .option('-d, --data <file...>', 'inputs to compare the outputs on (default: --calibration, else made up)')
    .option('--text <text...>', 'texts to compare the outputs on');
  return withBackend(withRawInputs(withPreparation(command)));
}
