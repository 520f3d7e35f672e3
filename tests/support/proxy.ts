import { connect, createServer } from "node:net";
import { onLoopback } from "./loopback.ts";

/**
 * A proxy that tunnels to loopback ports. While `answer` is set, it says only that. `cut` ends each
 * tunnel in good order as far as TCP goes.
 */
export async function tunnelProxy(world) {
  const proxy = { heads: [], answer: undefined };
  const server = createServer((socket) =>
    socket.once("data", (head) => {
      proxy.heads.push(String(head));
      if (proxy.answer !== undefined) return socket.write(proxy.answer);
      const upstream = connect(Number(/:(\d+) /.exec(head)[1]), "127.0.0.1");
      sockets.add(upstream.on("error", () => {}));
      socket.write("HTTP/1.1 200 Connection established\r\n\r\n");
      socket.pipe(upstream).pipe(socket);
    })
  );
  const { port, sockets } = await onLoopback(world, server);
  const cut = () => sockets.forEach((socket) => socket.end());
  return Object.assign(proxy, { address: `127.0.0.1:${port}`, cut });
}
