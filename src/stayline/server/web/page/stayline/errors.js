const RETRYABLE = ["unreachable", "unavailable", "overloaded", "rate_limited"];

/** Its `code` is stable. Its message names the cause and the fix. */
export class StaylineError extends Error {
  name = "StaylineError";

  constructor(code, message, options) {
    super(message, options);
    this.code = code;
    this.retryable = RETRYABLE.includes(code);
  }
}

/** What a tool throws for the model to read. Any other error's message stays in the page. */
export class ToolError extends Error {
  name = "ToolError";
}

export function callEnded() {
  return new StaylineError("ended", "The call has ended. Start another.");
}
