/** Installs the locked dependencies unless they are there, so that every npm script works on a fresh clone. */
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

function isInstalled([folder, { version, optional }]) {
  const manifest = `${folder}/package.json`;
  return existsSync(manifest) ? readJson(manifest).version === version : optional;
}

const { '': _root, ...locked } = readJson('package-lock.json').packages;

if (!Object.entries(locked).every(isInstalled)) {
  console.log('Installing dependencies, once.');
  // An outer npm hands its flags down: `install --global` from a git URL would leave this folder with no compiler.
  const flags = ['--global=false', '--location=project', '--prefix=.', '--include=dev', '--include=optional'];
  const { status } = spawnSync(
    'npm',
    ['install', ...flags, '--dry-run=false', '--no-save', '--ignore-scripts', '--no-audit', '--no-fund'],
    { stdio: 'inherit' },
  );
  process.exitCode = status ?? 1;
}
