/** Compiles only while the library's types fit both versions of the official SDK. Never run. */
import * as sdk from "@agentclientprotocol/sdk";
import * as preview from "@agentclientprotocol/sdk/experimental/v2";
import * as official from "@agentclientprotocol/sdk/experimental/ws-client";
import * as oldSdk from "acp-sdk-1";
import * as oldPreview from "acp-sdk-1/experimental/v2";
import type * as oldOfficial from "acp-sdk-1/experimental/ws-client";
import * as ours from "../../acp/mod.ts";

declare const options: official.WebSocketStreamOptions;
declare const oldOptions: oldOfficial.WebSocketStreamOptions;
const info = { name: "peer" };

for (const open of [ours.createWebSocketStream, ours.createResilientStream]) {
  const stream = open("", { WebSocket, cookieStore: new official.MemoryAcpCookieStore() });
  stream satisfies sdk.Stream & oldSdk.Stream;
  sdk.client(info).connect(open("", options));
  oldSdk.client(info).connect(open("", oldOptions));
  preview.client(info).connect(open(""));
  oldPreview.client(info).connect(open<ours.AnyWireMessage>(""));
  oldPreview.client(info).connect(open<oldPreview.AnyWireMessage>(""));
}
official.createWebSocketStream("", { cookieStore: new ours.MemoryAcpCookieStore() });

const server = { upgrade: Deno.upgradeWebSocket, token: null };
ours.createAcpHandler({ ...server, agent: sdk.agent(info) });
ours.createAcpHandler({ ...server, agent: oldSdk.agent(info) });
ours.createAcpHandler({ ...server, agent: preview.agent(info) });
ours.createAcpHandler({ ...server, agent: oldPreview.agent(info) });
