/** Who may use the HTTP door. */
import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { QueryError } from '#common';
import { isLoopback } from '#role';
import { toByteString } from '#sql';
import type { Parameters } from './request.ts';

/**
 * A page in the user's browser can send requests to loopback, and by rebinding its own name can read the replies.
 * Browsers say where a request comes from, and a rebound name shows in Host.
 */
export function refuseForeignPages(
  { host = '', origin, 'sec-fetch-site': site }: IncomingHttpHeaders,
  isPublic: boolean,
): void {
  const isForeignOrigin = origin !== undefined && origin.replace(/^https?:\/\//, '') !== host;
  if (isForeignOrigin || site === 'cross-site' || site === 'same-site') {
    throw new QueryError(
      'ACCESS_DENIED',
      `A request from another web page${origin ? ` (Origin ${origin})` : ''} is refused`,
    );
  }
  if (!isPublic && host !== '' && !isLoopback(host.replace(/:\d+$/, ''))) {
    throw new QueryError(
      'ACCESS_DENIED',
      `Host ${host} is refused: without a password, only loopback names are served`,
    );
  }
}

const digest = (bytes: string) => createHash('sha256').update(bytes, 'latin1').digest();

function credentials(headers: IncomingHttpHeaders, parameters: Parameters): { user: string; password: string } {
  const basic = /^Basic (.*)$/i.exec(headers.authorization ?? '')?.[1];
  if (basic !== undefined) {
    const [user = '', ...password] = Buffer.from(basic, 'base64').toString('latin1').split(':');
    return { user, password: password.join(':') };
  }
  return {
    user: String(headers['x-clickhouse-user'] ?? parameters.get('user') ?? ''),
    password: String(headers['x-clickhouse-key'] ?? parameters.get('password') ?? ''),
  };
}

export function authenticate(headers: IncomingHttpHeaders, parameters: Parameters, adminPassword: string): void {
  const { user, password } = credentials(headers, parameters);
  const matches =
    adminPassword === '' ? password === '' : timingSafeEqual(digest(password), digest(toByteString(adminPassword)));
  if (matches && (user === '' || user === 'default')) return;
  throw new QueryError(
    'AUTHENTICATION_FAILED',
    'Authentication failed: password is incorrect, or there is no user with such name',
  );
}
