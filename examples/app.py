"""An agent that lives in the server: stayline serve --app examples/app.py:agent"""

from stayline import Agent, HookRegistry, ToolContext, tool
from stayline.events import IncomingCall

ORDERS = {"gold": "It arrives tomorrow.", "basic": "It arrives on Friday."}


@tool
def order_status(ctx: ToolContext) -> str:
    """Find out when the caller's order arrives."""
    return ORDERS[ctx.metadata["plan"]]


class FrontDesk:
    def register_hooks(self, registry: HookRegistry) -> None:
        registry.add_callback(IncomingCall, self.admit)

    def admit(self, call: IncomingCall) -> None:
        plan = call.labels.get("plan", "basic")
        if plan not in ORDERS:
            call.refuse("This line is for customers.")
        call.metadata["plan"] = call.variables["plan"] = plan


agent = Agent(
    greeting="Welcome to {{plan}} support. How can I help?",
    tools=[order_status],
    hooks=[FrontDesk()],
)
