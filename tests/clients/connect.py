"""Checks Python's clickhouse-connect against the server at the URL given."""
import sys
import unittest
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import clickhouse_connect
import pyarrow
from clickhouse_connect.driver.exceptions import DatabaseError, StreamFailureError
from clickhouse_connect.driver.external import ExternalData

URL = sys.argv.pop()
TOKYO = ZoneInfo('Asia/Tokyo')


def connect(**options):
    return clickhouse_connect.get_client(dsn=URL, password='secret', **options)


class Connect(unittest.TestCase):
    def test_every_compression_keeps_values_and_types(self):
        at = datetime(2024, 2, 29, 23, 59, 58, tzinfo=TOKYO)
        rows = [(2**63 + n, Decimal(n) / 100, at, f'é{n % 9}', {'k': [n]}, None) for n in range(30_000)]
        for method in [False, 'lz4', 'zstd', 'gzip', 'br']:
            with self.subTest(method):
                client = connect(compress=method)
                self.assertEqual(client.protocol_version, 54405)
                client.command(f"""CREATE TABLE t_{method} (id UInt64, price Decimal(18, 2), at DateTime('Asia/Tokyo'),
                    tag LowCardinality(String), m Map(String, Array(UInt32)), n Nullable(Int8)) ORDER BY id""")
                self.assertEqual(client.insert(f't_{method}', rows).written_rows, len(rows))
                found = client.query(f'SELECT * FROM t_{method} ORDER BY id').result_rows
                self.assertTrue(found == rows)
                self.assertEqual(found[0][2].utcoffset(), at.utcoffset())
                with client.query_column_block_stream('SELECT number FROM numbers(1000000)') as stream:
                    self.assertEqual(sum(sum(block[0]) for block in stream), 499_999_500_000)

    def test_late_errors_are_raised(self):
        for method in [False, 'lz4', 'gzip']:
            with self.subTest(method), self.assertRaisesRegex(StreamFailureError, 'Code: 395'):
                with connect(compress=method).query_column_block_stream(
                        'SELECT number, throwIf(number = 1000000) FROM system.numbers') as stream:
                    for _ in stream:
                        pass
        with self.assertRaisesRegex(DatabaseError, 'UNKNOWN_TABLE'):
            connect().query('SELECT * FROM missing')

    def test_session_parameters_and_external_data(self):
        client = connect()
        client.command('SET max_block_size = 77')
        self.assertEqual(client.command("SELECT getSetting('max_block_size')"), 77)
        values = {'s': "a'\t\\b", 'a': ['x', "y'z"]}
        self.assertEqual(client.query('SELECT {s:String} s, {a:Array(String)} a', values).first_item, values)
        ids = ExternalData(file_name='ids', data=b'1\n3\n', fmt='CSV', structure='id UInt8')
        self.assertEqual(client.query('SELECT sum(number) FROM numbers(9) WHERE number IN ids', external_data=ids).first_row, (4,))
        self.assertEqual(client.query('SELECT 1 AS a LIMIT 0').column_names, ('a',))

    def test_arrow_and_json(self):
        client = connect()
        client.command('CREATE TABLE arrow (n Int64, s String) ORDER BY n')
        table = pyarrow.table({'n': [1, 2], 's': ['a', 'é']})
        client.insert_arrow('arrow', table)
        self.assertEqual(client.query_arrow('SELECT * FROM arrow ORDER BY n', use_strings=True).to_pydict(), table.to_pydict())
        client.command('CREATE TABLE documents (j JSON) ORDER BY ()')
        client.insert('documents', [[{'a': {'b': 1}, 's': 'x'}]])
        self.assertEqual(client.query('SELECT j FROM documents').first_row, ({'a': {'b': 1}, 's': 'x'},))


unittest.main(warnings='ignore')
