// Trains on two network namespaces, which a virtual cable joins, and holds the losses against one process's.
// It needs Linux, root, both of Debian's MPIs and a current build.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const TOLERANCE = 1e-5;
const NETWORK = '192.0.2';
const HOSTS = [`${NETWORK}.1`, `${NETWORK}.2`];

const folder = mkdtempSync(join(tmpdir(), 'onnxgrad-network-'));
const spaceOf = (host) => `onnxgrad-${process.pid}-${host}`;
const ip = (...args) => execFileSync('ip', args, { encoding: 'utf8' });
const sentBytes = () =>
  JSON.parse(ip('-n', spaceOf(HOSTS[1]), '-s', '-j', 'link', 'show', 'cable'))[0].stats64.tx.bytes;

// It stands in for ssh. A host name of its own keeps MPI from taking the short way, through shared memory.
const shell = join(folder, 'shell');
const script = `#!/bin/sh
while [ "\${1#-}" != "$1" ]; do shift; done
host=$1
shift
exec ip netns exec "${spaceOf('$host')}" unshare --uts sh -c "hostname other; $*"
`;

const LAUNCHERS = {
  'Open MPI': [
    ...['mpirun.openmpi', '--allow-run-as-root', '--host', HOSTS.join(), '--bind-to', 'none'],
    ...['--mca', 'plm_rsh_agent', shell, '--mca', 'pml', 'ob1', '--mca', 'btl', 'tcp,self'],
  ],
  MPICH: [
    ...['mpirun.mpich', '-hosts', HOSTS.join(), '-iface', 'cable', '-launcher', 'rsh', '-launcher-exec', shell],
    ...['-genv', 'UCX_TLS', 'tcp,self'],
  ],
};

function losses(launcher) {
  const training = [
    ...[process.execPath, 'dist/cli/bin.js', 'train', '--data', join(folder, 'table.csv'), '--target', 'way'],
    ...['--epochs', '3', '--threads', '1', '--json', '--out', join(folder, 'out.onnx')],
  ];
  const [command, ...args] = launcher
    ? ['ip', 'netns', 'exec', spaceOf(HOSTS[0]), ...launcher, '-n', '2', ...training, '--mpi']
    : training;
  const { epochs } = JSON.parse(execFileSync(command, args, { stdio: 'pipe', timeout: 200_000 }));
  return epochs.flatMap(({ loss, validation }) => [loss, validation.loss]);
}

const made = [];
try {
  writeFileSync(shell, script, { mode: 0o755 });
  const rows = Array.from({ length: 301 }, (_, i) => [Math.sin(i), Math.cos(3 * i), Math.sin(i) > 0 ? 'up' : 'down']);
  writeFileSync(join(folder, 'table.csv'), ['a,b,way', ...rows].join('\n'));
  for (const space of HOSTS.map(spaceOf)) {
    ip('netns', 'add', space);
    made.push(space);
  }
  ip('link', 'add', 'cable', 'netns', made[0], 'type', 'veth', 'peer', 'name', 'cable', 'netns', made[1]);
  for (const host of HOSTS) {
    ip('-n', spaceOf(host), 'address', 'add', `${host}/24`, 'dev', 'cable');
    for (const device of ['lo', 'cable']) ip('-n', spaceOf(host), 'link', 'set', device, 'up');
  }

  const alone = losses();
  for (const [name, launcher] of Object.entries(LAUNCHERS)) {
    const before = sentBytes();
    const worst = Math.max(...losses(launcher).map((loss, i) => Math.abs(loss - alone[i])));
    const sent = sentBytes() - before;
    console.log(`${name}: the losses differ by at most ${worst.toExponential(1)}, and rank 1 sent ${sent} bytes.`);
    assert(worst <= TOLERANCE);
  }
} finally {
  for (const space of made) ip('netns', 'delete', space);
  rmSync(folder, { recursive: true, force: true });
}
