import type { Service, ServiceContext } from "./service.ts";
export interface AppOptions {
  todo?: never;
}
export function appService(_context: ServiceContext, _options: AppOptions): Service {
  throw new Error("todo");
}
