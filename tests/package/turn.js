/** One ACP turn, the same in a browser and in Node. `library` is Holdfast, however it was loaded. */
export async function turn(library, url, options) {
  const states = [];
  const onStateChange = ({ status, how }) => states.push(how ?? status);
  const stream = library.createResilientStream(url, { ...options, onStateChange });
  const [reader, writer] = [stream.readable.getReader(), stream.writable.getWriter()];
  const send = (members) => writer.write({ jsonrpc: "2.0", ...members });
  const words = [];

  async function request(id, method, params) {
    await send({ id, method, params });
    for (;;) {
      const { value } = await reader.read();
      if (!value.method) return value.result;
      if (value.method === "session/update") words.push(value.params.update.content.text);
      else await send({ id: value.id, result: {} });
    }
  }

  await request(1, "initialize", { protocolVersion: 1, clientCapabilities: {} });
  const { sessionId } = await request(2, "session/new", { cwd: "/", mcpServers: [] });
  const { stopReason } = await request(3, "session/prompt", { sessionId, prompt: [] });
  const outcome = { stopReason, words, states: [...new Set(states)] };
  await writer.close();
  return outcome;
}
