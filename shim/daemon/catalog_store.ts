export function clearCatalogs(_folder: string): void {}
