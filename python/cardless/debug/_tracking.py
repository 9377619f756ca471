"""Runs a call, and reports the NaNs and infinities in its inputs and outputs."""

from cardless.debug import _text
from cardless.debug._calls import ObservedCall
from cardless.debug._snapshots import privately, snapshots_in


def track(call: ObservedCall, name: str, say: _text.Say) -> bool:
    """Runs and logs `call`, and returns whether it has any NaN or infinity."""
    with privately():
        say(f"\n{_text.RULER}\n{name}\n{_text.inputs(call)}")
    call.run()
    with privately():
        say(_text.outputs(call))
        return any(any(_text.count_bad(s)) for s in snapshots_in((call.inputs, call.outputs)))
