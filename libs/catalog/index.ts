export { type Catalog, type CatalogOptions, openCatalog } from './catalog.ts';
export type * from './model.ts';
