"""What cardless can do only since some release of PyTorch. docs/installing.md lists each."""

from typing import NamedTuple

from cardless._torch import version


class Feature(NamedTuple):
    """A feature that rests on a hook which old releases lack."""

    subject: str
    since: str

    def is_present(self) -> bool:
        return version.since(self.since)

    def refusal(self) -> str:
        return (
            f"{self.subject} needs PyTorch {self.since} or later, but this is {version.running()}."
        )


TRACED_STREAMS = Feature("Using a stream, an event or a wait in a compiled graph", "2.12")
TRACED_DEVICE_CONTEXT = Feature("Entering a device context in a compiled graph", "2.13")
POINTER_HOOK = Feature("Seeing that C++ code has asked for a tensor's address", "2.13")
SCALED_MM = Feature("torch._scaled_mm on the simulated card", "2.8")
