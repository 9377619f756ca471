"""The vendor's wheel has `torchair` under this name too."""

import sys

import torchair

sys.modules[__name__] = torchair
