import sys

from harnesscheck._cli import main

sys.exit(main())
