/** The conformance CLI, with its scenario servers on loopback. As it comes they take every interface. */
import { Server } from "node:net";

// Giving `listen` a host would make it bind later, and the CLI reads the port at once.
const internals = Server.prototype as unknown as { _listen2(...args: unknown[]): void };
const bind = internals._listen2;
if (!bind) throw new Error("Cannot keep the scenario servers on loopback in this version of Deno");
internals._listen2 = function (address, ...rest) {
  bind.call(this, address ?? "127.0.0.1", ...rest);
};

await import("@modelcontextprotocol/conformance/dist/index.js");
