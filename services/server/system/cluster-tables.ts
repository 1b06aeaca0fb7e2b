/** The system tables that show the cluster as it is now, which no snapshot holds. */
import { emptyTable, systemTable } from './table.ts';

export const clusterTables = {
  warehouses: systemTable(
    ({ context: { catalog, warehouses } }) =>
      [...catalog.latest().warehouses.values()].map((warehouse) => ({
        ...warehouse,
        ...warehouses.load(warehouse.name),
        workers: warehouses.get(warehouse.role, warehouse.name).workers.length,
      })),
    {
      'name String': ({ name }) => name,
      'role String': ({ role }) => role,
      'suspended UInt8': ({ suspended }) => suspended,
      'workers UInt32': ({ workers }) => workers,
      'running UInt32': ({ running }) => running,
      'queued UInt32': ({ waiting }) => waiting,
      'settings String': ({ settings }) =>
        Object.entries(settings)
          .map((entry) => entry.join(' = '))
          .join(', '),
    },
  ),

  members: systemTable(({ context }) => context.catalog.members(), {
    'role String': ({ role }) => role,
    'warehouse String': ({ warehouse = '' }) => warehouse,
    // The rest of the URL lets its holder call the member.
    'address String': ({ url }) => new URL(url).host,
  }),

  // Every server holds all the data, so to a client the cluster is one shard with one replica: this server.
  clusters: systemTable(() => ['default'], {
    'cluster String': (name) => name,
    'shard_num UInt32': () => 1,
    'shard_weight UInt32': () => 1,
    'internal_replication UInt8': () => 1,
    'replica_num UInt32': () => 1,
    'host_name String': () => 'localhost',
    'host_address String': () => '127.0.0.1',
    'port Nullable(UInt16)': () => undefined,
    'is_local UInt8': () => 1,
    'user String': () => 'default',
    'default_database String': () => '',
    'name String': 'cluster',
  }),

  users: systemTable(() => ['default'], {
    'name String': (name) => name,
    'default_roles_all UInt8': () => 1,
    'default_roles_list Array(String)': () => [],
    'default_database String': () => '',
  }),

  grants: systemTable(() => ['default'], {
    'user_name Nullable(String)': (name) => name,
    'role_name Nullable(String)': () => undefined,
    'access_type String': () => 'ALL',
    'database Nullable(String)': () => undefined,
    'table Nullable(String)': () => undefined,
    'column Nullable(String)': () => undefined,
    'is_partial_revoke UInt8': () => 0,
    'grant_option UInt8': () => 0,
  }),

  macros: emptyTable('macro String, substitution String'),
  storage_policies: emptyTable('policy_name String, volume_name String, volume_priority UInt64, disks Array(String)'),
  warnings: emptyTable('message String, message_format_string String'),
  roles: emptyTable('name String, id UUID, storage String'),
  current_roles: emptyTable('role_name String, with_admin_option UInt8, is_default UInt8'),
  enabled_roles: emptyTable('role_name String, with_admin_option UInt8, is_current UInt8, is_default UInt8'),
  role_grants: emptyTable(`user_name Nullable(String), role_name Nullable(String), granted_role_name String,
    granted_role_is_default UInt8, with_admin_option UInt8`),
  row_policies: emptyTable(
    'name String, short_name String, database String, table String, select_filter Nullable(String)',
  ),
  view_refreshes: emptyTable(`database String, view String, uuid UUID, status String,
    last_success_time Nullable(DateTime), last_refresh_time Nullable(DateTime), next_refresh_time Nullable(DateTime),
    exception String`),
  replicas: emptyTable(`database String, table String, engine String, is_leader UInt8, is_readonly UInt8,
    is_session_expired UInt8, zookeeper_path String, replica_name String, queue_size UInt32, absolute_delay UInt64,
    total_replicas UInt32, active_replicas UInt32`),
  replication_queue: emptyTable(
    'database String, table String, replica_name String, type String, last_exception String',
  ),
  distribution_queue: emptyTable(
    'database String, table String, data_files UInt64, error_count UInt64, last_exception String',
  ),
};
