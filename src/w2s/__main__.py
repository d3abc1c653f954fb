"""`python -m w2s` is the `w2s` command."""

from w2s.cli import main

if __name__ == "__main__":
    main()
