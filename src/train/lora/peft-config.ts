/** PEFT's `adapter_config.json`. */
import { fail, listLines, quote } from '../../ir/errors.js';
import { checkNumber } from '../settings.js';

type Config = Readonly<Record<string, unknown>>;

/** They are read below, or say only how the adapter was made and where it went, which its tensors show. */
const UNDERSTOOD: ReadonlySet<string> = new Set([
  ...['peft_type', 'r', 'lora_alpha', 'lora_dropout', 'use_rslora', 'rank_pattern', 'alpha_pattern'],
  ...['target_modules', 'exclude_modules', 'layers_to_transform', 'layers_pattern', 'modules_to_save', 'bias'],
  ...['task_type', 'auto_mapping', 'peft_version', 'base_model_name_or_path', 'revision', 'inference_mode'],
  ...['fan_in_fan_out', 'init_lora_weights', 'eva_config', 'megatron_core', 'qalora_group_size', 'runtime_config'],
]);
/** The other ways to start an adapter, such as PiSSA and LoftQ, also change the base weights. */
const PLAIN_STARTS: readonly unknown[] = [undefined, true, false, 'gaussian', 'eva', 'orthogonal'];

const isSet = (value: unknown): boolean => !!value && (typeof value !== 'object' || Object.keys(value).length > 0);

/** A setting that is not known here may change what the adapter computes, so it is refused too. */
function checkVariant(config: Config): void {
  const lacking = Object.keys(config).filter((key) => !UNDERSTOOD.has(key) && isSet(config[key]));
  if (!PLAIN_STARTS.includes(config.init_lora_weights)) lacking.unshift('init_lora_weights');
  const keys = config.peft_type === 'LORA' ? lacking : ['peft_type'];
  const lines = keys.map((key) => `${key}: ${JSON.stringify(config[key])}`);
  if (lines.length > 0) fail('UNSUPPORTED_OP', `it is a variant that onnxgrad lacks, with:${listLines(lines)}`);
}

/** A pattern fits a module whose name ends with it. */
function patternFor(source: string): RegExp {
  try {
    return new RegExp(`^(.*\\.)?(${source})$`);
  } catch {
    return fail('INVALID_FILE', `${quote(source)} in alpha_pattern is no regular expression.`);
  }
}

export interface PeftSettings {
  readonly dropout: number;
  scaleOf(module: string, rank: number): number;
}

const DEFAULT_ALPHA = 8;

export function readPeftConfig(config: Config): PeftSettings {
  checkVariant(config);
  const alphas = Object.entries(config.alpha_pattern ?? {}).map(([source, alpha]) => ({
    pattern: patternFor(source),
    alpha,
  }));
  return {
    dropout: checkNumber('lora_dropout', config.lora_dropout ?? 0, 'at least 0 and below 1'),
    scaleOf(module, rank) {
      const alpha = alphas.find(({ pattern }) => pattern.test(module))?.alpha ?? config.lora_alpha ?? DEFAULT_ALPHA;
      return checkNumber('lora_alpha', alpha, 'a finite number') / (config.use_rslora ? Math.sqrt(rank) : rank);
    },
  };
}

export interface PeftTarget {
  readonly module: string;
  readonly rank: number;
  readonly scale: number;
  readonly dropout: number;
}

/** A float32 has this many digits. Rounding to them gives back the alpha that was asked for. */
const DIGITS = 7;
const rounded = (x: number): number => Number(x.toPrecision(DIGITS));

export function writePeftConfig(targets: readonly PeftTarget[], saved: readonly string[]): Config {
  const alphaOf = ({ rank, scale }: PeftTarget) => rounded(rank * scale);
  const [first] = targets;
  const exceptions = (settingOf: (target: PeftTarget) => number) =>
    Object.fromEntries(
      targets
        .filter((target) => settingOf(target) !== settingOf(first))
        .map((target) => [`^${target.module.replace(/\W/g, '\\$&')}`, settingOf(target)]),
    );
  return {
    peft_type: 'LORA',
    r: first.rank,
    lora_alpha: alphaOf(first),
    lora_dropout: rounded(first.dropout),
    rank_pattern: exceptions(({ rank }) => rank),
    alpha_pattern: exceptions(alphaOf),
    target_modules: targets.map(({ module }) => module),
    modules_to_save: saved.length > 0 ? saved : null,
    bias: 'none',
    inference_mode: true,
  };
}
