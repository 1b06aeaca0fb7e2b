export type * from './api.ts';
export { sparedMs } from './audit.ts';
export { openCatalog } from './catalog.ts';
export type * from './model.ts';
export { everyPartOf } from './part-list.ts';
export { datesFrom } from './part-names.ts';
export { restoreCatalog } from './restore.ts';
