import type { Channel } from "../mcp/wire/channel.ts";
import type { DaemonRecord } from "./link/record.ts";
export function appChannel(_lease: Channel, _record: DaemonRecord): Channel {
  throw new Error("todo");
}
