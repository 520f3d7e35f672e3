/** The stdio server that the conformance scenarios describe, on the official SDK, for both eras. */
import {
  acceptedContent,
  CLIENT_CAPABILITIES_META_KEY,
  completable,
  createRequestStateCodec,
  fromJsonSchema,
  inputRequired,
  McpServer,
  ResourceTemplate,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { delay } from "@std/async/delay";
import { z } from "zod";

const PNG =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const WAV = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQAAAAA=";
const STEP_MS = 50;

const text = (text) => ({ type: "text", text });
const image = { type: "image", data: PNG, mimeType: "image/png" };
const embedded = (uri) => ({
  type: "resource",
  resource: { uri, mimeType: "text/plain", text: "Embedded" },
});
const said = (words) => ({ content: [text(words)] });
const messages = (...contents) => ({
  messages: contents.map((content) => ({ role: "user", content })),
});
const sample = (prompt) => ({ ...messages(text(prompt)), maxTokens: 100 });
const strings = (...names) => z.object(Object.fromEntries(names.map((name) => [name, z.string()])));
const form = (properties) => ({
  message: "Please fill this in",
  requestedSchema: { type: "object", properties },
});
const field = (name, type = "string") => inputRequired.elicit(form({ [name]: { type } }));
const states = createRequestStateCodec({ key: crypto.getRandomValues(new Uint8Array(32)) });

/** A handler that asks for each round's inputs until it has them, and then gives `result`. */
function rounds(result, ...inputs) {
  return async ({ mcpReq }) => {
    const given = (request, key) =>
      request.method === "elicitation/create"
        ? acceptedContent(mcpReq.inputResponses, key)
        : mcpReq.inputResponses?.[key];
    let round = mcpReq.requestState()?.round ?? 0;
    if (Object.entries(inputs[round]).every(([key, request]) => given(request, key))) round++;
    if (round === inputs.length) return result;
    return inputRequired({
      inputRequests: inputs[round],
      requestState: await states.mint({ round }),
    });
  };
}

function steps(report) {
  return async ({ mcpReq }) => {
    for (const progress of [0, 50, 100]) {
      await report(mcpReq, progress);
      await delay(STEP_MS);
    }
    return said("Done");
  };
}

function elicits(properties) {
  return async ({ mcpReq }) =>
    said(
      JSON.stringify(await mcpReq.send({ method: "elicitation/create", params: form(properties) })),
    );
}

const logs = steps((request, progress) => request.log("info", `${progress}% done`));
const options = ["option1", "option2", "option3"];
const titled = options.map((value) => ({ const: value, title: value.toUpperCase() }));
const sampling = inputRequired.createMessage(sample("What is the capital of France?"));
const roots = inputRequired.listRoots();

/** The tools that take no arguments. */
const TOOLS = {
  test_simple_text: () => said("Simple text"),
  test_image_content: () => ({ content: [image] }),
  test_audio_content: () => ({ content: [{ type: "audio", data: WAV, mimeType: "audio/wav" }] }),
  test_embedded_resource: () => ({ content: [embedded("test://embedded-resource")] }),
  test_multiple_content_types: () => ({
    content: [text("Mixed"), image, embedded("test://mixed")],
  }),
  test_error_handling: () => Promise.reject(new Error("This tool always fails")),
  test_tool_with_logging: logs,
  test_logging_tool: logs,
  test_tool_with_progress: steps(({ _meta: { progressToken } = {}, notify }, progress) =>
    progressToken === undefined ||
    notify({ method: "notifications/progress", params: { progressToken, progress, total: 100 } })
  ),
  test_elicitation_sep1034_defaults: elicits({
    name: { type: "string", default: "John Doe" },
    age: { type: "integer", default: 30 },
    score: { type: "number", default: 95.5 },
    status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
    verified: { type: "boolean", default: true },
  }),
  test_elicitation_sep1330_enums: elicits({
    untitledSingle: { type: "string", enum: options },
    titledSingle: { type: "string", oneOf: titled },
    legacyEnum: { type: "string", enum: options, enumNames: titled.map(({ title }) => title) },
    untitledMulti: { type: "array", items: { type: "string", enum: options } },
    titledMulti: { type: "array", items: { anyOf: titled } },
  }),
  test_missing_capability: rounds(said("Sampled"), { sampling }),
  test_streaming_elicitation: rounds(said("Elicited"), { name: field("name") }),
  test_input_required_result_elicitation: rounds(said("Hello"), { user_name: field("name") }),
  test_input_required_result_sampling: rounds(said("Sampled"), { capital_question: sampling }),
  test_input_required_result_list_roots: rounds(said("Listed"), { client_roots: roots }),
  test_input_required_result_request_state: rounds(said("state-ok"), {
    confirm: field("ok", "boolean"),
  }),
  test_input_required_result_tampered_state: rounds(said("Intact"), {
    confirm: field("ok", "boolean"),
  }),
  test_input_required_result_multiple_inputs: rounds(said("All given"), {
    user_name: field("name"),
    greeting: sampling,
    client_roots: roots,
  }),
  test_input_required_result_multi_round: rounds(said("Both given"), { step1: field("name") }, {
    step2: field("color"),
  }),
  test_input_required_result_capabilities(context) {
    const declared = context.mcpReq.envelope[CLIENT_CAPABILITIES_META_KEY];
    const inputs = Object.entries({ sampling, roots, elicitation: field("name") });
    return rounds(said("Given"), Object.fromEntries(inputs.filter(([name]) => declared[name])))(
      context,
    );
  },
};

function addTools(server) {
  const tool = (name, handler, inputSchema) =>
    server.registerTool(name, { description: name, inputSchema }, handler);
  for (const [name, handler] of Object.entries(TOOLS)) tool(name, handler);
  tool("test_trigger_tool_change", () => (server.sendToolListChanged(), said("Sent")));
  tool("test_trigger_prompt_change", () => (server.sendPromptListChanged(), said("Sent")));
  tool(
    "test_sampling",
    async ({ prompt }, { mcpReq }) =>
      said(JSON.stringify(await mcpReq.requestSampling(sample(prompt)))),
    strings("prompt"),
  );
  const contact = elicits({ username: { type: "string" }, email: { type: "string" } });
  tool("test_elicitation", (_, context) => contact(context), strings("message"));
  const properties = { region: { "type": "string", "x-mcp-header": "Region" } };
  tool(
    "test_header",
    ({ region }) => said(String(region)),
    fromJsonSchema({ type: "object", properties }),
  );
}

function addResources(server) {
  const resource = (name, address, content) =>
    server.registerResource(name, address, { description: name }, (uri, variables) => ({
      contents: [{ uri: uri.href, ...content(variables) }],
    }));
  resource("text", "test://static-text", () => ({ mimeType: "text/plain", text: "Static text" }));
  resource("binary", "test://static-binary", () => ({ mimeType: "image/png", blob: PNG }));
  resource("watched", "test://watched-resource", () => ({ text: "Never changes" }));
  const template = new ResourceTemplate("test://template/{id}/data", { list: undefined });
  resource("template", template, ({ id }) => ({ text: `Data for ID: ${id}` }));
  for (const verb of ["subscribe", "unsubscribe"]) {
    server.server.setRequestHandler(`resources/${verb}`, () => ({}));
  }
}

function addPrompts(server) {
  const prompt = (name, handler, argsSchema) =>
    server.registerPrompt(name, { description: name, argsSchema }, handler);
  prompt("test_simple_prompt", () => messages(text("A simple prompt")));
  prompt("test_prompt_with_image", () => messages(image, text("Describe this")));
  prompt(
    "test_prompt_with_arguments",
    ({ arg1, arg2 }) => messages(text(`arg1='${arg1}', arg2='${arg2}'`)),
    z.object({ arg1: completable(z.string(), (start) => [`${start}is`]), arg2: z.string() }),
  );
  prompt(
    "test_prompt_with_embedded_resource",
    ({ resourceUri }) => messages(embedded(resourceUri)),
    strings("resourceUri"),
  );
  prompt(
    "test_input_required_result_prompt",
    rounds(messages(text("In context")), { user_context: field("context") }),
  );
}

serveStdio(() => {
  const server = new McpServer({ name: "conformance-fixture", version: "1.0.0" }, {
    capabilities: { logging: {}, resources: { subscribe: true } },
    requestState: { verify: states.verify },
  });
  for (const add of [addTools, addResources, addPrompts]) add(server);
  return server;
});
