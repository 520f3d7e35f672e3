/** The service of Holdfast's own daemon: it hosts the servers that shims ask for. */
import { debounce } from "@std/async/debounce";
import { type Calls, Refusal, type ServerStatus } from "../link/calls.ts";
import { logFolder } from "../link/home.ts";
import type { Link } from "../link/link.ts";
import { Reaper } from "../process/reaper.ts";
import { CHILD_POLICY } from "./child_policy.ts";
import { HostedServer, type Premises } from "./hosted_server.ts";
import { pruneLogs } from "./log.ts";
import type { Service, ServiceContext } from "./service.ts";
import { Tenant } from "./tenant.ts";
import { watchPaths } from "./watch.ts";

/** One save or build touches many files. */
const WATCH_QUIET_MS = 150;

export class Pool implements Service {
  readonly calls: Service["calls"];
  readonly #premises: Premises;
  readonly #tenants = new Map<Tenant, HostedServer>();

  constructor({ folder }: ServiceContext, calls: Service["calls"]) {
    this.calls = calls;
    this.#premises = { reaper: new Reaper(), logFolder: logFolder(folder) };
  }

  get busy(): boolean {
    return this.#tenants.size > 0;
  }

  lease(link: Link, { hosting }: Calls["lease"][0]): void {
    if (!hosting) throw new Refusal("This daemon hosts commands, and the shim named none");
    const server = new HostedServer(hosting.spec, this.#premises);
    const reload = debounce(() => this.restart(server.id), WATCH_QUIET_MS);
    const unwatch = watchPaths(hosting.watch, reload);
    const tenant = new Tenant(link, (signal) => server.start(signal), CHILD_POLICY);
    server.clients.add(tenant);
    this.#tenants.set(tenant, server);
    tenant.left.then(() => {
      unwatch();
      reload.clear();
      this.#tenants.delete(tenant);
      pruneLogs(this.#premises.logFolder);
    });
  }

  fetch(): Response {
    return new Response('Use "holdfast serve" to reach a stdio server over HTTP\n', {
      status: 404,
    });
  }

  servers(): ServerStatus[] {
    return [...this.#tenants.values()].map((server) => server.status("private"));
  }

  restart(id?: string): string[] {
    const chosen = [...this.#tenants].filter(([, server]) => id === undefined || server.id === id);
    for (const [tenant, server] of chosen) {
      server.restarts++;
      tenant.restart();
    }
    return chosen.map(([, server]) => server.id);
  }

  review(superseded: boolean): void {
    if (!superseded) return;
    for (const [tenant, server] of this.#tenants) {
      if (tenant.idle && !server.stateful) tenant.dismiss("The daemon was superseded", "replace");
    }
  }

  async stop(): Promise<void> {
    await Promise.all(
      [...this.#tenants.keys()].map((tenant) => tenant.dismiss("The daemon was stopped", "rest")),
    );
  }
}
