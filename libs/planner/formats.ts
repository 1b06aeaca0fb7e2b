import { parcelFormats } from '#wire';

/** Whether a result in this format says how many rows came before a LIMIT. */
export const countsLimitedRows = (format: string) =>
  format === parcelFormats.all || /^(JSON(Compact)?(Strings)?|XML|Template|.*With(Metadata|Progress))$/i.test(format);
