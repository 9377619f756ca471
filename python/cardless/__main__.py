import sys

from cardless._cli import main

sys.exit(main())
