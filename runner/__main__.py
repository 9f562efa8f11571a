import gc
import sys

from runner.cli.main import main

if __name__ == "__main__":
    gc.set_threshold(200_000)  # imports and results make many objects and little garbage
    status = main(sys.argv[1:])
    gc.freeze()  # or the interpreter walks them all again as it exits
    sys.exit(status)
