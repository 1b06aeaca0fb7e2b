/** Who may use the HTTP door. */
import type { IncomingHttpHeaders } from 'node:http';
import { QueryError } from '#common';
import { isLoopback } from '#role';
import type { Credentials } from '../login.ts';
import type { Parameters } from './parameters.ts';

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

export function credentialsOf(headers: IncomingHttpHeaders, parameters: Parameters): Credentials {
  const [scheme = '', token = ''] = (headers.authorization ?? '').split(/ +/);
  if (scheme.toLowerCase() === 'basic') {
    const [user = '', ...password] = Buffer.from(token, 'base64').toString('latin1').split(':');
    return { user, password: password.join(':') };
  }
  const user = headers['x-clickhouse-user'] ?? parameters.get('user');
  const password = headers['x-clickhouse-key'] ?? parameters.get('password');
  if (token !== '' && user === undefined && password === undefined) {
    throw new QueryError('AUTHENTICATION_FAILED', `The ${scheme} scheme of Authorization is not supported. Use Basic`);
  }
  return { user: String(user ?? ''), password: String(password ?? '') };
}
