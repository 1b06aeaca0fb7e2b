/** The generated tables that are loaded and exported in bulk. */

type Column = readonly [name: string, type: string, duckType: string, value: string];

export interface BulkTable {
  readonly name: string;
  readonly largeRows: number;
  readonly columns: readonly Column[];
}

const random = (salt: number, bound: number) => `cityHash64(number, ${salt}) % ${bound}`;
const word = (salt: number, choices: number) => `lower(hex(intHash32(${random(salt, choices)})))`;
const words = (salt: number, count: number) =>
  `concatWithSeparator(' ', ${Array.from({ length: count }, (_, index) => word(100 * salt + index, 500)).join(', ')})`;

const key: readonly Column[] = [
  ['id', 'UInt64', 'UBIGINT', 'number'],
  ['account', 'UInt32', 'UINTEGER', random(0, 1000)],
];
const several = (name: string, count: number, type: string, value: (salt: number) => string) =>
  Array.from({ length: count }, (_, index): Column => [`${name}${index}`, type, 'VARCHAR', value(index + 1)]);

export const bulkTables: readonly BulkTable[] = [
  {
    name: 'narrow',
    largeRows: 3_000_000,
    columns: [
      ...key,
      ['quantity', 'Int16', 'SMALLINT', `${random(1, 200)} - 50`],
      ['item', 'UInt32', 'UINTEGER', random(2, 1_000_000)],
      ['price', 'Float64', 'DOUBLE', `${random(3, 100_000)} / 4`],
      ['status', 'UInt8', 'UTINYINT', random(4, 5)],
    ],
  },
  {
    name: 'wide',
    largeRows: 300_000,
    columns: [
      ...key,
      ...several('kind', 6, 'LowCardinality(String)', (salt) => word(salt, 10 * salt)),
      ...several('name', 8, 'String', (salt) => word(10 + salt, 1_000_000)),
      ...several(
        'url',
        4,
        'String',
        (salt) => `concat('https://', ${word(20 + salt, 100)}, '.example/', ${word(30 + salt, 100_000)})`,
      ),
      ...several('text', 4, 'String', (salt) => words(salt, 2 * salt)),
    ],
  },
];

export const structureOf = ({ columns }: BulkTable) => columns.map(([name, type]) => `${name} ${type}`).join(', ');

export const duckStructureOf = ({ columns }: BulkTable) =>
  columns.map(([name, , type]) => `${name} ${type}`).join(', ');

export const rowsOf = ({ columns }: BulkTable, count: number) =>
  `SELECT ${columns.map(([name, type, , value]) => `CAST(${value}, '${type}') AS ${name}`).join(', ')} FROM numbers(${count})`;
