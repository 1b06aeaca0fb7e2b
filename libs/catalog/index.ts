export type * from './api.ts';
export { openCatalog } from './catalog.ts';
export type * from './model.ts';
