import { connect, createServer } from "node:net";

/**
 * A proxy that tunnels to loopback ports. While `answer` is set, it says only that. `cut` ends each
 * tunnel in good order as far as TCP goes.
 */
export async function tunnelProxy(world) {
  const sockets = new Set();
  const track = (socket) => (sockets.add(socket), socket.on("error", () => {}));
  const proxy = { heads: [], answer: undefined, cut: () => sockets.forEach((one) => one.end()) };
  const server = createServer((socket) =>
    track(socket).once("data", (head) => {
      proxy.heads.push(String(head));
      if (proxy.answer !== undefined) return socket.write(proxy.answer);
      const upstream = track(connect(Number(/:(\d+) /.exec(head)[1]), "127.0.0.1"));
      socket.write("HTTP/1.1 200 Connection established\r\n\r\n");
      socket.pipe(upstream).pipe(socket);
    })
  );
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  world.defer(() => (server.close(), sockets.forEach((socket) => socket.destroy())));
  return Object.assign(proxy, { address: `127.0.0.1:${server.address().port}` });
}
