export const rowsIn = (items: readonly { readonly rows: number }[]) => items.reduce((sum, { rows }) => sum + rows, 0);
