"""Checks Python's clickhouse-driver against the TCP door at the port given."""
import sys
import unittest
from datetime import date
from decimal import Decimal
from uuid import UUID

from clickhouse_driver import Client
from clickhouse_driver.errors import ServerException

PORT = int(sys.argv.pop())


def connect(**options):
    return Client('127.0.0.1', PORT, **{'password': 'secret', **options})


class Driver(unittest.TestCase):
    def test_inserts_keep_values_and_types(self):
        client = connect(settings={'insert_block_size': 7000})
        client.execute("""CREATE TABLE driver (id UInt64, price Decimal(18, 2), day Date, u UUID, e Enum8('a' = 1),
            tag LowCardinality(Nullable(String)), tags Array(LowCardinality(String)), m Map(String, UInt32),
            t Tuple(UInt8, String), twice UInt64 DEFAULT id * 2) ORDER BY id""")
        rows = [(n, Decimal(n) / 100, date(2024, 2, 29), UUID(int=n), 'a', f'é{n % 9}' if n % 2 else None,
                 ['x'] * (n % 3), {'k': n}, (1, 's')) for n in range(20_000)]
        self.assertEqual(client.execute('INSERT INTO driver (* EXCEPT (twice)) VALUES', rows), len(rows))
        self.assertTrue(client.execute('SELECT * FROM driver ORDER BY id') == [(*row, row[0] * 2) for row in rows])

    def test_headers_totals_and_external_tables(self):
        client = connect()
        self.assertEqual(client.execute('SELECT 1 AS a WHERE 0', with_column_types=True), ([], [('a', 'UInt8')]))
        at = client.execute("SELECT toDateTime(0, 'Asia/Tokyo')")[0][0]
        self.assertEqual(at.isoformat(), '1970-01-01T09:00:00+09:00')
        sql = 'SELECT id % 2 AS k, count() FROM ids GROUP BY k WITH TOTALS ORDER BY k'
        ids = {'name': 'ids', 'structure': [('id', 'Int32')], 'data': [{'id': n} for n in range(5)]}
        self.assertEqual(client.execute(sql, external_tables=[ids]), [(0, 3), (1, 2), (0, 5)])

    def test_progress_and_cancel(self):
        client = connect()
        for rows, total in client.execute_with_progress('SELECT sum(sleepEachRow(0.01)) FROM numbers(100000)', settings={'max_block_size': 1}):
            if rows > 0:
                break
        self.assertEqual(total, 100_000)
        self.assertEqual(client.cancel(), [])
        self.assertEqual(client.execute('SELECT 1'), [(1,)])

    def test_errors_have_their_codes(self):
        for options, sql, code in [({'password': ''}, 'SELECT 1', 516), ({}, 'SELECT * FROM missing', 60)]:
            with self.assertRaises(ServerException) as raised:
                connect(**options).execute(sql)
            self.assertEqual(raised.exception.code, code)

    def test_low_cardinality_can_be_declined(self):
        client = connect(settings={'low_cardinality_allow_in_native_format': 0})
        found = client.execute("SELECT [toLowCardinality('a')] AS a", with_column_types=True)
        self.assertEqual(found, ([(['a'],)], [('a', 'Array(String)')]))


unittest.main(warnings='ignore')
