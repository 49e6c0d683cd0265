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
    const answer = { type: "tool_result", call_id };
    try {
      // A result that JSON cannot hold, or that the server refuses, is the tool's own error.
      const json = JSON.stringify(await this.#functions[name](args, { callId: call_id }));
      await this.#link.command({ ...answer, result: JSON.parse(json ?? "null") });
    } catch (error) {
      this.#link.tell({ ...answer, result: String(error?.message ?? error), is_error: true });
    }
  }
}
