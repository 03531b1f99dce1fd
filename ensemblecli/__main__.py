"""The entry point of `python -m ensemblecli`."""

from ensemblecli.cli.app import main

if __name__ == "__main__":
    main()
