/** The values that TPC-H prescribes, and that the Star Schema Benchmark takes over. */
import type { Draws } from '../generate.ts';

export const regions = ['AFRICA', 'AMERICA', 'ASIA', 'EUROPE', 'MIDDLE EAST'];
export const nations =
  `ALGERIA 0, ARGENTINA 1, BRAZIL 1, CANADA 1, EGYPT 4, ETHIOPIA 0, FRANCE 3, GERMANY 3, INDIA 2, INDONESIA 2,
  IRAN 4, IRAQ 4, JAPAN 2, JORDAN 4, KENYA 0, MOROCCO 0, MOZAMBIQUE 0, PERU 1, CHINA 2, ROMANIA 3, SAUDI ARABIA 4,
  VIETNAM 2, RUSSIA 3, UNITED KINGDOM 3, UNITED STATES 1`
    .split(/,\s+/)
    .map((entry) => ({ name: entry.slice(0, -2), region: regions[Number(entry.at(-1))] ?? '' }));
export const colours =
  `almond antique aquamarine azure beige bisque black blanched blue blush brown burlywood burnished chartreuse
  chiffon chocolate coral cornflower cornsilk cream cyan dark deep dim dodger drab firebrick floral forest frosted gainsboro
  ghost goldenrod green grey honeydew hot indian ivory khaki lace lavender lawn lemon light lime linen magenta maroon medium
  metallic midnight mint misty moccasin navajo navy olive orange orchid pale papaya peach peru pink plum powder puff purple
  red rose rosy royal saddle salmon sandy seashell sienna sky slate smoke snow spring steel tan thistle tomato turquoise
  violet wheat white yellow`.split(/\s+/);

export const segments = 'AUTOMOBILE,BUILDING,FURNITURE,HOUSEHOLD,MACHINERY';
export const priorities = '1-URGENT,2-HIGH,3-MEDIUM,4-NOT SPECIFIED,5-LOW';
export const shipModes = 'REG AIR,AIR,RAIL,TRUCK,MAIL,FOB,SHIP';
export const partTypes = [
  'STANDARD,SMALL,MEDIUM,LARGE,ECONOMY,PROMO',
  'ANODIZED,BURNISHED,PLATED,POLISHED,BRUSHED',
  'TIN,NICKEL,BRASS,STEEL,COPPER',
];
export const containers = ['SM,LG,MED,JUMBO,WRAP', 'CASE,BOX,BAG,JAR,PKG,PACK,CAN,DRUM'];

export const linesMax = 7;
export const orderDays = 2406;

export const numbered = (title: string, number: string) => `'${title}#' || leftPad(toString(${number}), 9, '0')`;

export const address = ({ between }: Draws, lengthMin: number, lengthMax: number) =>
  `substring(base64Encode(SHA256(toString(${between(0, 2 ** 40)}))), 1, ${between(lengthMin, lengthMax)})`;

export const phone = ({ between }: Draws, country: string) =>
  `format('{}-{}-{}-{}', ${country}, ${between(100, 999)}, ${between(100, 999)}, ${between(1000, 9999)})`;

export const priceInCents = (part: string) => `(90000 + intDiv(${part}, 10) % 20001 + ${part} % 1000 * 100)`;

/** Eight of every 32 keys are used. */
export const orderKey = 'intDiv(number, 8) * 32 + number % 8';

/** Two of every three customers place orders. */
export function buyer({ between }: Draws, customers: number): string {
  return `intDiv(${between(0, customers - Math.floor(customers / 3) - 1)} * 3, 2) + 1`;
}
