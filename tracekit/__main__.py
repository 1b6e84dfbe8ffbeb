"""The `tracekit` program. It starts outside `cli`, whose packages the light install does not have."""

import sys

from tracekit.errors import TracekitError, needs_full_install


def main() -> None:
    try:
        with needs_full_install("The command line"):
            from tracekit import cli

            cli.main()
    except TracekitError as error:
        sys.exit(error.message)


if __name__ == "__main__":
    main()
