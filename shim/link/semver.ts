/** Apart from `version.ts`, so that a shim which meets its own version never loads it. */
import { greaterThan, parse } from "@std/semver";

export function isGreater(version: string, than: string): boolean {
  return greaterThan(parse(version), parse(than));
}
