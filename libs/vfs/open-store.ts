import { QueryError } from '#common';
import { LocalStore } from './local-store.ts';
import { checkPrefix, type ObjectStore } from './object-store.ts';

/** Opens a folder, which it makes if need be, or `s3://BUCKET/PREFIX`, whose bucket must exist. */
export async function openStore(
  location: string,
  options: { readonly s3Endpoint?: string } = {},
): Promise<ObjectStore> {
  if (location !== '' && !location.includes('://')) return LocalStore.open(location);

  // The messages leave out what was given, since a URL can hold a password.
  const [, bucket, path = ''] = /^s3:\/\/([\w.-]+)(?:\/(.*?))?\/*$/.exec(location) ?? [];
  if (bucket === undefined) throw new QueryError('BAD_ARGUMENTS', 'The storage must be a folder or s3://BUCKET/PREFIX');
  checkPrefix(path);
  const endpoint = options.s3Endpoint || undefined;
  if (endpoint !== undefined && !(/^https?:\/\/[^@]+$/.test(endpoint) && URL.canParse(endpoint))) {
    throw new QueryError('BAD_ARGUMENTS', 'The S3 endpoint must be http://HOST:PORT or https://HOST:PORT');
  }
  // Loading the SDK would slow every start.
  const { S3Store } = await import('./s3-store.ts');
  return S3Store.open({ bucket, prefix: path === '' ? '' : `${path}/`, endpoint });
}
