export { type CacheLease, type CacheRequest, DiskCache, type DiskCacheOptions } from './disk-cache.ts';
export { lockFolder, openLevel } from './lock-folder.ts';
export type { ByteRange, ObjectBody, ObjectInfo, ObjectStore } from './object-store.ts';
export { openStore } from './open-store.ts';
