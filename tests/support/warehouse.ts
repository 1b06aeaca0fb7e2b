/** A real `cubehouse serve`, in a process of its own. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const cli = fileURLToPath(new URL('../../dist/services/cli/main.js', import.meta.url));

export const temporaryFolder = () => mkdtemp(join(tmpdir(), 'cubehouse-test-'));

/** Starts the command, and resolves with the address that it prints once ready. */
export async function startCommand(args: string[], env = {}) {
  const child = spawn(process.execPath, [cli, ...args], { env: { ...process.env, ...env } });
  const exited = once(child, 'exit');
  let output = '';
  const url = await new Promise<string>((resolve, reject) => {
    const collect = (chunk) => {
      output += chunk;
      const ready = /ready at (\S+)\n/.exec(output);
      if (ready) resolve(ready[1]);
    };
    child.stdout.on('data', collect);
    child.stderr.on('data', collect);
    child.on('close', () => reject(new Error(`cubehouse ended: ${output}`)));
  });
  return {
    url,
    pid: child.pid,
    output: () => output,
    async kill(signal: NodeJS.Signals = 'SIGKILL') {
      child.kill(signal);
      return (await exited)[0];
    },
  };
}

export function clientOf(url: string) {
  /** With `body`, the SQL goes in the URL. */
  async function request(sql: string, { body = undefined, headers = {}, signal = undefined, ...settings } = {}) {
    const parameters = new URLSearchParams(body === undefined ? settings : { query: sql, ...settings });
    const response = await fetch(`${url}/?${parameters}`, {
      method: 'POST',
      body: body ?? sql,
      headers,
      signal,
      duplex: 'half',
    });
    const bytes = Buffer.from(await response.arrayBuffer());
    const route = response.headers.get('x-cubehouse-route');
    return { status: response.status, headers: response.headers, route, bytes, text: bytes.toString() };
  }
  /** The result's text. Throws unless the statement succeeds. */
  async function query(sql: string, options = {}) {
    const { status, text } = await request(sql, options);
    if (status !== 200) throw new Error(`${text} in: ${sql.slice(0, 2000)}`);
    return text;
  }
  return { request, query };
}

/** Without `data`, it gets a folder of its own, which `stop` removes. */
export async function startWarehouse({ data = undefined, args = [], env = {} } = {}) {
  const folder = data ?? (await temporaryFolder());
  const command = await startCommand(['serve', '--data', folder, '--port', '0', ...args], env);
  return {
    ...command,
    ...clientOf(command.url),
    data: folder,
    async stop() {
      await command.kill('SIGTERM');
      if (!data) await rm(folder, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}
