/** Who may come in, by either door. */
import { createHash, timingSafeEqual } from 'node:crypto';
import { QueryError } from '#common';
import { toByteString } from '#sql';

/** Byte strings. */
export interface Credentials {
  readonly user: string;
  readonly password: string;
}

const digest = (bytes: string) => createHash('sha256').update(bytes, 'latin1').digest();

/** `adminPassword` is that of the user `default`. Empty is for loopback only. */
export function authenticate({ user, password }: Credentials, adminPassword: string): void {
  const matches =
    adminPassword === '' ? password === '' : timingSafeEqual(digest(password), digest(toByteString(adminPassword)));
  if (matches && (user === '' || user === 'default')) return;
  throw new QueryError(
    'AUTHENTICATION_FAILED',
    'Authentication failed: password is incorrect, or there is no user with such name',
  );
}
