import type { NewWarehouse } from '#catalog';
import { QueryError } from '#common';
import { refusal, settingText, wholeNumber } from '#planner';
import { fromByteString, type Setting, type Statement } from '#sql';
import { warehouseDefaults } from '../compute/warehouse.ts';
import { requireWarehouse } from '../compute/warehouses.ts';
import type { Context, Outcome } from '../context.ts';
import { commit } from '../writes/commit.ts';

const bad = (message: string) => new QueryError('BAD_ARGUMENTS', message);
const isBuiltIn = (name: string) => name === 'default' || name === 'default_write';

function withOptions(warehouse: NewWarehouse, options: readonly Setting[]): NewWarehouse {
  const settings = { ...warehouse.settings };
  let { role } = warehouse;
  for (const option of options) {
    const { name } = option;
    const text = settingText(option);
    if (name === 'role') {
      if (text !== 'read' && text !== 'write') throw bad("A warehouse's role is 'read' or 'write'");
      if (text !== role && isBuiltIn(warehouse.name)) throw refusal(`Changing the role of ${warehouse.name}`);
      role = text;
    } else if (!Object.hasOwn(warehouseDefaults, name)) {
      const known = ['role', ...Object.keys(warehouseDefaults)].join(', ');
      throw new QueryError(
        'UNKNOWN_SETTING',
        `Unknown warehouse setting '${fromByteString(name)}'. There are: ${known}`,
      );
    } else if (option.value === undefined) {
      delete settings[name];
    } else if (wholeNumber([option], name) === 0 && name === 'max_concurrent_queries') {
      throw bad(`${name} must be at least 1. To stop a warehouse, suspend it`);
    } else {
      settings[name] = text;
    }
  }
  return { name: warehouse.name, suspended: warehouse.suspended, role, settings };
}

export async function createWarehouse(
  { name, ifNotExists, options }: Statement & { kind: 'createWarehouse' },
  context: Context,
): Promise<Outcome> {
  if (!/^[\w-]{1,63}$/.test(name)) throw bad("A warehouse's name has 1 to 63 letters, digits, underscores or hyphens");
  const warehouse = withOptions({ name, role: 'read', suspended: false, settings: {} }, options);
  const version = await commit(context, ({ warehouses }) => {
    if (warehouses.has(name) && !ifNotExists) throw bad(`Warehouse '${name}' already exists`);
    return warehouses.has(name) ? [] : [{ kind: 'putWarehouse', warehouse }];
  });
  return { kind: 'done', version };
}

export async function alterWarehouse(
  { name, suspended, changes }: Statement & { kind: 'alterWarehouse' },
  context: Context,
): Promise<Outcome> {
  const version = await commit(context, (snapshot) => {
    const current = requireWarehouse(snapshot, name);
    const warehouse = withOptions({ ...current, suspended: suspended ?? current.suspended }, changes);
    return [{ kind: 'putWarehouse', warehouse, expectedVersion: current.version }];
  });
  return { kind: 'done', version };
}

export async function dropWarehouse(
  { name, ifExists }: Statement & { kind: 'dropWarehouse' },
  context: Context,
): Promise<Outcome> {
  if (isBuiltIn(name)) throw refusal(`Dropping the warehouse ${name}`);
  const version = await commit(context, (snapshot) =>
    ifExists && !snapshot.warehouses.has(name)
      ? []
      : [{ kind: 'dropWarehouse', name: requireWarehouse(snapshot, name).name }],
  );
  return { kind: 'done', version };
}
