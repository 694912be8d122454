import sys

from pinguard.cli import main

sys.exit(main())
