/**
 * An HTTP load generator that leaves the cores to the server: raw keep-alive sockets, requests built beforehand, and one
 * buffer for all reads. Each connection sends its next request as soon as it has an answer.
 */
import { connect } from 'node:net';
import { present } from '#common';

export interface Reply {
  /** Its place among the requests. */
  readonly request: number;
  /** 0 if the connection failed, and then `body` says how. */
  readonly status: number;
  readonly route: string;
  /** A byte string. */
  readonly body: string;
  /** On the clock of `performance.now()`. */
  readonly sentAt: number;
  readonly receivedAt: number;
}

export interface Load {
  readonly url: string;
  /** Sent in order, and from the start again if they run out. */
  readonly requests: readonly Buffer[];
  readonly connections: number;
  readonly seconds: number;
  /** Ends early, when every request has been sent once. */
  readonly isOnePass?: boolean;
  onReply?(reply: Reply): void;
}

export interface Throughput {
  /** Of each request that succeeded. */
  readonly latenciesMs: readonly number[];
  /** Until the last answer, since those under way at the end are waited for. */
  readonly seconds: number;
}

export interface LoadResult extends Throughput {
  readonly errors: number;
  /** What the generator itself took, as a share of one core. */
  readonly ownCpu: number;
}

const drainMsMax = 60_000;
const reconnectMs = 100;
const readBuffer = Buffer.allocUnsafe(1 << 16);

export function httpRequest(sql: string, parameters: Readonly<Record<string, string>>): Buffer {
  const target = `/?${new URLSearchParams(parameters)}`;
  return Buffer.from(
    `POST ${target} HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${Buffer.byteLength(sql)}\r\n\r\n${sql}`,
  );
}

function unchunked(text: string): string | undefined {
  if (!text.endsWith('\r\n\r\n')) return undefined;
  let body = '';
  for (let at = 0; at < text.length; ) {
    const start = text.indexOf('\r\n', at) + 2;
    const size = Number.parseInt(text.slice(at, start), 16);
    if (size === 0) return body;
    body += text.slice(start, start + size);
    at = start + size + 2;
  }
  return undefined;
}

/** Nothing until the response is whole. */
function parseResponse(text: string): Pick<Reply, 'status' | 'route' | 'body'> | undefined {
  const end = text.indexOf('\r\n\r\n');
  if (end < 0) return undefined;
  const [head, rest] = [text.slice(0, end), text.slice(end + 4)];
  const length = /\ncontent-length: (\d+)/i.exec(head)?.[1];
  const body = length === undefined ? unchunked(rest) : rest.length < Number(length) ? undefined : rest;
  if (body === undefined) return undefined;
  return { status: Number(head.slice(9, 12)), route: /\nx-cubehouse-route: (\w+)/i.exec(head)?.[1] ?? '', body };
}

/** The time to connect counts toward a connection's first request. */
export async function runLoad({ url, requests, connections, seconds, isOnePass, onReply }: Load): Promise<LoadResult> {
  const { hostname: host, port } = new URL(url);
  const [startedAt, cpuBefore] = [performance.now(), process.cpuUsage()];
  const endsAt = startedAt + 1000 * seconds;
  const latenciesMs: number[] = [];
  let [sent, errors] = [0, 0];
  const goesOn = (now: number) => now < endsAt && !(isOnePass && sent >= requests.length);

  /** Resolves when the time is up or the connection is lost. */
  const converse = () =>
    new Promise<void>((resolve) => {
      let [request, sentAt, received] = [0, 0, ''];
      const socket = connect({ host, port: Number(port), noDelay: true, onread: { buffer: readBuffer, callback } });
      const overdue = setTimeout(() => fail('No answer in time'), endsAt + drainMsMax - performance.now());

      function send(now: number) {
        [request, sentAt, received] = [sent++ % requests.length, now, ''];
        socket.write(present(requests[request]));
      }
      function record({ status, route, body }: Pick<Reply, 'status' | 'route' | 'body'>, receivedAt: number) {
        if (status === 200) latenciesMs.push(receivedAt - sentAt);
        else errors++;
        onReply?.({ request, status, route, body, sentAt, receivedAt });
      }
      function hangUp(pauseMs: number) {
        clearTimeout(overdue);
        socket.destroy();
        setTimeout(resolve, pauseMs);
      }
      function fail(body: string) {
        record({ status: 0, route: '', body }, performance.now());
        hangUp(reconnectMs);
      }
      function callback(length: number) {
        received += readBuffer.toString('latin1', 0, length);
        const response = parseResponse(received);
        if (!response) return true;
        const now = performance.now();
        record(response, now);
        if (goesOn(now)) send(now);
        else hangUp(0);
        return true;
      }
      socket.on('error', ({ message }) => fail(message)).on('end', () => fail('The server closed the connection'));
      send(performance.now());
    });

  await Promise.all(
    Array.from({ length: connections }, async () => {
      while (goesOn(performance.now())) await converse();
    }),
  );
  const [ms, { user, system }] = [performance.now() - startedAt, process.cpuUsage(cpuBefore)];
  return { latenciesMs, seconds: ms / 1000, errors, ownCpu: (user + system) / 1000 / ms };
}
