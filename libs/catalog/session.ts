import type { Backend } from './backend.ts';
import type { Backups } from './backups.ts';
import type { Leases } from './leases.ts';
import type { Mirror } from './mirror.ts';

/** What one open catalog works with. */
export interface Session {
  readonly backend: Backend;
  readonly mirror: Mirror;
  readonly leases: Leases;
  readonly backups: Backups;
}
