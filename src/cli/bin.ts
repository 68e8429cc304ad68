#!/usr/bin/env node
import { EXIT, EXIT_CODES } from './exit-codes.js';
import { main } from './program.js';
import { Terminal } from './terminal.js';

const terminal = new Terminal(process.stdout, process.stderr);
let hasLostOutput = false;

// Neither a reader such as `head` that leaves early nor a full disk behind a log is a reason to give up a run.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code === 'EPIPE' || hasLostOutput) return;
    hasLostOutput = true;
    terminal.note(`onnxgrad: cannot write the output: ${error.message}. [IO_ERROR]`);
  });
}
// The error of a last write comes only after the command has ended.
process.on('exit', (code) => {
  if (hasLostOutput && code === EXIT.done) process.exitCode = EXIT_CODES.IO_ERROR;
});
process.exitCode = await main(process.argv.slice(2), terminal);
