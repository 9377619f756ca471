"""Runs a call, and tells of the NaNs and infinities that go in or come out."""

from cardless.debug import _text
from cardless.debug._calls import ObservedCall
from cardless.debug._snapshots import privately, snapshots_in


def track(call: ObservedCall, name: str, say: _text.Say) -> bool:
    """Gives whether there is any."""
    with privately():
        say(f"\n{_text.RULER}\n{name}\n{_text.inputs(call)}")
    call.run()
    with privately():
        say(_text.outputs(call))
        return any(any(_text.count_bad(s)) for s in snapshots_in((call.inputs, call.outputs)))
