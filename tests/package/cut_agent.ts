import { chunk, handlerServer, linkTo, numerals, scriptedAgent, tell } from "../acp/peers.ts";

const WORDS = numerals(100);

/** What `turn.js` returns if nothing was lost. */
export const WHOLE_TURN = {
  stopReason: "end_turn",
  words: WORDS,
  states: ["new", "reconnecting", "resumed"],
};

/** An agent that cuts its client's connection halfway through each turn, and goes on talking. */
export async function cutAgent(world, options) {
  const prompts = [];
  const agent = scriptedAgent({
    async "session/prompt"({ sessionId, prompt }, peer) {
      prompts.push(prompt);
      for (const word of WORDS) {
        if (word === "50") {
          // Its answer shows that the client has had the first half.
          const toolCall = { toolCallId: "t" };
          await peer.request("session/request_permission", { sessionId, toolCall, options: [] });
          link.reset();
        }
        await tell(peer, chunk(sessionId, word));
      }
      return { stopReason: "end_turn" };
    },
  });
  const link = await linkTo(world, handlerServer(world, agent, options));
  return { url: link.url, link, prompts };
}
