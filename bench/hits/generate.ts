/**
 * Page views in the shape of ClickBench's 100,000,000 real ones. Users make visits to sites, and a visit is a run of views
 * of that site's pages. Text is pieced together from a sample of real rows, which also supplies, for each visit, every
 * column that no query groups or filters by.
 */
import { join } from 'node:path';
import type { Session } from 'chdb';
import { type Draws, drawsOf, writeParquet } from '../generate.ts';

const rowsPerFile = 1_000_000;
const sites = 6500;
const sitePower = 4;
const visitLengths = [1, 2, 4, 4, 8, 16, 32, 64];

/** How many there are to draw from, for each row. These give the real table's shares of distinct values. */
const pools = { users: 0.42, addresses: 0.135, pages: 0.195, referers: 0.26, phrases: 0.14 };

/** What the queries ask for. The sixth largest site has 0.8% of the rows. */
const asked = {
  site: 5,
  counter: 62,
  user: '435090932899640449',
  url: '2868770270353813622',
  referer: '3594120000172545465',
};

/** Gives a way to draw from the pieces of the sample's `column` that match `pattern`. */
function piecesOf(sample: string, column: string, pattern: string) {
  const pieces = `(SELECT arraySort(groupUniqArrayArray(extractAll(toValidUTF8(${column}), '${pattern}'))) FROM ${sample}
    WHERE ${column} NOT ILIKE '%google%')`;
  return ({ bits }: Draws) => `${pieces}[1 + ${bits()} % length(${pieces})]`;
}

function rowsOf(sample: string, total: number, first: number, count: number): string {
  const [view, visit, user] = [drawsOf(1, 'number'), drawsOf(2, 'visit'), drawsOf(3, 'user')];
  const [site, page, title] = [drawsOf(4, 'site'), drawsOf(5, 'page'), drawsOf(6, 'intDiv(page * 9, 20)')];
  const [referer, phrase, stretch] = [drawsOf(7, 'referer'), drawsOf(8, 'phrase'), drawsOf(9, 'intDiv(number, 64)')];
  const pool = (name: keyof typeof pools) => Math.ceil(total * pools[name]);
  const path = piecesOf(sample, `URL || ' ' || Referer`, '[/?&][^/?& ]{3,60}');
  const heading = piecesOf(sample, 'Title', '[^ ]+ [^ ]+');
  const term = piecesOf(sample, `SearchPhrase || ' ' || lowerUTF8(Title)`, '\\\\pL{2,}');
  const name = piecesOf(sample, `URL || ' ' || Referer`, '[a-z]{4,12}');
  const host = (draws: Draws) => `${draws.oneOf('http://,http://,http://www.,https://')}, ${name(draws)}, '.ru'`;
  const maybe = (draws: Draws, share: number, text: string) => `if(${draws.chance(share)}, ${text}, '')`;
  const tail = (draws: Draws) =>
    `'/', ${name(draws)}, ${path(draws)}, ${maybe(draws, 0.6, path(draws))}, '/', toString(${draws.between(1, 9_999_999)}),
      ${maybe(draws, 0.3, `concat(${path(draws)}, ${path(draws)}, ${path(draws)})`)}`;
  const start = (rank: string) => `pow(${rank} / ${sites}, ${1 / sitePower})`;
  const isAsked = `site = ${asked.site}`;

  const views = `SELECT number, number - number % [${visitLengths}][${stretch.between(1, visitLengths.length)}] AS visit,
      ${visit.skewed(pool('users'), 2)} AS user, ${visit.bits()} % assumeNotNull((SELECT count() FROM ${sample})) AS model,
      if(${visit.chance(0.8)}, ${user.skewed(sites, sitePower)}, ${visit.skewed(sites, sitePower)}) AS site,
      ${isAsked} AND ${visit.chance(0.4)} AS isHome,
      toUInt64(${pool('pages')} * (${start('site')} + (${start('(site + 1)')} - ${start('site')}) * ${view.fraction(3)})) AS page,
      ${view.skewed(pool('referers'), 3.5)} AS referer, ${view.skewed(pool('phrases'), 3)} AS phrase,
      ${view.chance(0.132)} AS isSearch, ${user.chance(0.056)} AS isPhone,
      toDateTime('2013-07-02', 'UTC') + 86400 * if(${isAsked}, 13, intDiv(${visit.between(0, 16)} * 29, 16))
        + ${visit.between(0, 82_000)} + (number - visit) * 60 + ${view.between(0, 59)} AS time,
      if(isHome, 'http://example.ru/', concat(${host(site)},
        ${maybe(page, 0.00016, page.oneOf('/google,/google,/www.google.ru'))}, ${tail(page)})) AS url,
      multiIf(${isAsked} AND ${view.chance(0.15)}, 'http://example.ru/', ${view.chance(0.19)}, '',
        concat(${host(drawsOf(10, referer.skewed(Math.ceil(total / 30), 10)))}, ${tail(referer)})) AS source
    FROM numbers_mt(${first}, ${count})`;

  const columns = {
    WatchID: `bitOr(bitShiftRight(${view.bits()}, 2), ${2n ** 62n})`,
    HID: view.between(0, 2 ** 30),
    UserID: `if(user = 100, ${asked.user}, toInt64(${user.bits()}))`,
    FUniqID: `bitShiftRight(${user.bits()}, 1)`,
    ClientIP: `toInt32(intHash32(${user.between(1, pool('addresses'))}))`,
    RemoteIP: `toInt32(${user.bits()})`,
    RegionID: `intHash32(${user.skewed(9000, 6)}) % 131072`,
    CounterID: `if(${isAsked}, ${asked.counter}, 100 + site * 7919 % 260003)`,
    EventTime: 'time',
    EventDate: 'toDate(time)',
    ClientEventTime: `time + ${user.between(0, 40_000)}`,
    LocalEventTime: `time + 3600 * ${user.between(0, 11)}`,
    URL: 'url',
    URLHash: `if(isHome, ${asked.url}, toInt64(cityHash64(url)))`,
    Referer: 'source',
    RefererHash: `if(source = 'http://example.ru/', ${asked.referer}, toInt64(cityHash64(source)))`,
    Title: maybe(
      title,
      0.85,
      `concat(${heading(title)}, ' ', ${heading(title)}, ' ', ${maybe(title, 0.0005, `'Google '`)},
        ${heading(title)}, ${maybe(title, 0.4, `' ' || ${heading(title)}`)}, ' - ', ${heading(site)})`,
    ),
    SearchPhrase: `if(isSearch, concat(${term(phrase)}, ' ', ${term(phrase)}, ' ', ${term(phrase)},
      ${maybe(phrase, 0.6, `' ' || ${term(phrase)}`)}), '')`,
    SearchEngineID: `if(isSearch, 2 + ${visit.skewed(90, 12)}, 0)`,
    AdvEngineID: `if(${visit.chance(0.0063)}, 2 + ${visit.skewed(18, 6)}, 0)`,
    MobilePhone: `if(isPhone, 1 + ${user.skewed(40, 8)}, 0)`,
    MobilePhoneModel: `if(isPhone, transform(${user.skewed(165, 30)} AS device, [0, 1], ['iPad', 'iPhone'], 'GT-' || toString(device * 53)), '')`,
    IsRefresh: view.chance(0.08),
    IsLink: view.chance(0.065),
    IsDownload: view.chance(0.001),
    DontCountHits: view.chance(0.1),
    WindowClientWidth: `s.WindowClientWidth + if(isHome, ${view.between(0, 200)}, 0)`,
  };
  return `SELECT s.* EXCEPT place REPLACE (${Object.entries(columns)
    .map(([column, value]) => `${value} AS ${column}`)
    .join(', ')})
    FROM (${views}) AS v JOIN (SELECT *, toUInt64(row_number() OVER (ORDER BY WatchID) - 1) AS place FROM ${sample}) AS s ON model = place
    SETTINGS prefer_column_name_to_alias = 1, query_plan_join_swap_table = 0`;
}

/** Parquet files with these `columns`, kept for later runs. `sample` is a Parquet file of real rows. */
export async function writeHits(session: Session, directory: string, rows: number, sample: string, columns: string) {
  const files: string[] = [];
  for (let first = 0; first < rows; first += rowsPerFile) {
    const file = join(directory, `hits-${rows}`, `${files.length}.parquet`);
    await writeParquet(
      session,
      file,
      columns,
      rowsOf(`file('${sample}')`, rows, first, Math.min(rowsPerFile, rows - first)),
    );
    files.push(file);
  }
  return files;
}
