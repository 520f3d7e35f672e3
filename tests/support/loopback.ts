/** Servers on loopback that last as long as their world. */
import { once } from "node:events";

/**
 * Makes a server of `node:net`, `node:http` or `node:https` listen. `sockets` has its open
 * connections, and `down` and `up` make an outage.
 */
export async function onLoopback(world, server, port = 0) {
  // `closeAllConnections` misses one in the middle of a TLS handshake, which has two minutes.
  const sockets = new Set();
  server.on("connection", (socket) => {
    sockets.add(socket);
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
  });
  const up = () => once(server.listen(port, "127.0.0.1"), "listening");
  const down = () =>
    new Promise((resolve) => {
      server.close(resolve);
      for (const socket of sockets) socket.destroy();
    });
  await up();
  port = server.address().port;
  world.defer(down);
  return { port, sockets, up, down };
}

/** Serves a function from `Request` to `Response`, and returns the host with its port. */
export function serveFetch(world, handler) {
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, handler);
  world.defer(() => void server.shutdown());
  return `127.0.0.1:${server.addr.port}`;
}
