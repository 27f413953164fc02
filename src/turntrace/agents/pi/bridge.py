"""What `bridge.js` runs. Copies of that file are installed in Pi, so this module keeps its name."""

import sys

from turntrace.pi.bridge import main

if __name__ == "__main__":
    main(*sys.argv[1:])
