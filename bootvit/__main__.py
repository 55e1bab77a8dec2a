"""`python -m bootvit`, which is what torchrun starts."""

from bootvit.cli.app import main

main()
