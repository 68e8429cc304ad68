#!/usr/bin/env node
import { main } from './program.js';
import { Terminal } from './terminal.js';

// A reader such as `head` may leave early, which is no reason to give up a run.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') throw error;
  });
}
process.exitCode = await main(process.argv.slice(2), new Terminal(process.stdout, process.stderr));
