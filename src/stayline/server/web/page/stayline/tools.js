import { ToolError } from "./errors.js";

const MAX_CHARACTERS = 32_000; // The model is given no more.

/** The page's tools. The server asks again after a reconnect, and each call still runs once. */
export class Tools {
  #functions;
  #link;
  #seen = new Set();

  constructor(functions, link) {
    this.#functions = functions;
    this.#link = link;
  }

  async run({ call_id, name, arguments: args }) {
    if (this.#seen.has(call_id)) return;
    this.#seen.add(call_id);
    const answer = (text, is_error) =>
      this.#link.tell({ type: "tool_result", call_id, result: shortened(text), is_error });
    try {
      const result = await this.#functions[name](args, { callId: call_id });
      answer(typeof result === "string" ? result : (JSON.stringify(result) ?? "null"), false);
    } catch (error) {
      if (error instanceof ToolError) return answer(error.message, true);
      console.error(`The tool ${name} failed.`, error);
      answer("The tool failed.", true);
    }
  }
}

function shortened(text) {
  const characters = [...text];
  if (characters.length <= MAX_CHARACTERS) return text;
  const note = ` [cut: ${characters.length} characters in all]`;
  return characters.slice(0, MAX_CHARACTERS - note.length).join("") + note;
}
