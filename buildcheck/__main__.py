import sys

from buildcheck.cli import main

sys.exit(main())
