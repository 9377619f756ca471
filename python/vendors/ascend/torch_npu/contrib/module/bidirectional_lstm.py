import torch
from torch import Tensor, nn

from torch_npu.contrib._deprecation import warn_deprecated


class BiLSTM(nn.Module):
    """A bidirectional LSTM on [length, batch, input_size]. It returns no final state."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        warn_deprecated("BiLSTM", "torch.nn.LSTM with bidirectional=True")
        self.fw_rnn = nn.LSTM(input_size, hidden_size)
        self.bw_rnn = nn.LSTM(input_size, hidden_size)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([self.fw_rnn(inputs)[0], self.bw_rnn(inputs.flip(0))[0].flip(0)], 2)
